package kerneltest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/kerneltest/channel"
	"ibstress/internal/kerneltest/recording"
	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/internal/need"
)

var record = flag.String("record", "", "write what the guest's IPoIB asks its SA to this file")

// The guest's IPoIB needs the full ip, and Debian's tools show that its adapter is one.
func init() {
	extras = append(extras, func(t *testing.T, img image) {
		for _, name := range []string{"ip", "ibstat", "saquery"} {
			img.program(t, need.Program(t, name), "usr/local/bin/"+name)
		}
	})
}

// patience is for what must happen, on the busiest of machines.
const patience = 2 * time.Minute

// outside is the lab of which the guest is a host.
type outside struct {
	ctx context.Context
	// program is the guest's ibstress, which runs here too.
	dir, program string
	*lab.Lab
	guid uint64
	wire *wire

	mu     sync.Mutex // guards the rest
	events []fabric.Event
	// saLID is that of the open SA, or 0.
	saLID uint16
}

func (o *outside) answer(c channel.Call) (a channel.Answer, err error) {
	switch {
	case c.Start != nil:
		if err = o.start(*c.Start); err == nil {
			a.GUIDs = o.GUIDs()
		}
	case c.Do != nil:
		err = o.do(*c.Do)
	case c.Run != nil:
		a.Output, err = o.run(c.Run)
	case c.Send != nil:
		a.Packets, err = o.wire.carry(channel.Packets(c.Send), o.openSA())
	case *record != "":
		err = os.WriteFile(*record, []byte(c.Record), 0o644)
	default:
		err = compareWithRecordings(c.Record)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	a.Events, o.events = o.events, nil
	return a, err
}

func compareWithRecordings(text string) error {
	scenes, err := recording.Parse(text)
	if err != nil {
		return err
	}
	var failures []error
	for _, kernel := range recording.Kernels {
		recorded, err := recording.Load(kernel)
		if err != nil || len(recorded) != len(scenes) {
			return errors.Join(err, fmt.Errorf("Linux %s has %d scenes of %d", kernel, len(recorded), len(scenes)))
		}
		for i, scene := range scenes {
			for _, difference := range recording.CompareOrder(recorded[i], scene) {
				failures = append(failures, fmt.Errorf("%s, against Linux %s: %s", scene.Name, kernel, difference))
			}
		}
	}
	return errors.Join(failures...)
}

func (o *outside) start(l channel.Lab) (err error) {
	if err := o.close(); err != nil {
		return err
	}
	config := lab.Config{Ports: l.Ports, Link: link.Direct, Client: "H1"}
	for _, option := range l.SMOptions {
		config.SMOptions = append(config.SMOptions, lab.SMOption(option))
	}
	if l.Partitions != "" {
		path := filepath.Join(o.dir, "partitions.conf")
		if err := os.WriteFile(path, []byte(l.Partitions), 0o600); err != nil {
			return err
		}
		config.OpenSMArgs = []string{"-P", path}
	}
	if o.Lab, err = lab.Start(o.ctx, config); err != nil {
		return err
	}
	o.guid = o.GUIDs()[recording.Host]
	o.Settle(o.ctx, patience)
	if _, err := o.Watch(o.note); err != nil {
		return err
	}
	o.wire, err = newWire(o.LinkDir())
	return err
}

func (o *outside) close() (err error) {
	if o.wire != nil {
		err = o.wire.Close()
	}
	if o.Lab != nil {
		err = errors.Join(err, o.Err(), o.Close())
	}
	o.Lab, o.wire, o.events = nil, nil, nil
	return err
}

func (o *outside) note(e fabric.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case e.Kind == fabric.SMUp || e.Kind == fabric.SMDown:
		o.saLID = e.Port.SMLID
	case e.GUID == o.guid && e.Kind != fabric.Carried && e.Kind != fabric.Dropped:
		o.events = append(o.events, e)
	}
}

func (o *outside) openSA() uint16 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.saLID
}

func (o *outside) hasHappened(kind fabric.EventKind) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.events, func(e fabric.Event) bool { return e.Kind == kind })
}

// do returns when the SM has dealt with an action.
func (o *outside) do(a lab.Action) error {
	if a.TakesNode() {
		a.Node = o.Host()
	}
	if err := o.Prepare(o.ctx, a); err != nil {
		return err
	}
	if _, err := o.Do(o.ctx, a); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); a.Kind == lab.Relink && !o.hasHappened(fabric.PortActive); {
		if time.Now().After(deadline) {
			return errors.New("the port has not become active")
		}
		time.Sleep(10 * time.Millisecond)
	}
	o.Settle(o.ctx, patience)
	return nil
}

func (o *outside) run(words []string) (string, error) {
	if words[0] == "ibstress" {
		words[0] = o.program
	}
	tool := o.Command(o.ctx, words[0], words[1:]...)
	tool.Env = append(tool.Env, link.EnvHost+"=H0")
	out, err := tool.CombinedOutput()
	if errors.As(err, new(*exec.ExitError)) {
		return fmt.Sprintf("%s%v", out, err), nil
	}
	return string(out), err
}
