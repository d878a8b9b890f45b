// Package lab runs a private OpenSM on a fabric simulated by ibsim. A lab needs
// no privilege, any number can run at once, and none leaves a process or a file
// behind, even if its owner is killed.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// Lab is a running OpenSM and ibsim. Its methods are safe for concurrent use.
type Lab struct {
	box      *sandbox
	programs programs
	smArgs   []string
	console  *Console
	host     string
	canHost  map[string]bool
	guids    []uint64
	patience time.Duration // how long a program may take to come up
	done     chan struct{}

	closeOnce sync.Once
	closeErr  error

	mu      sync.Mutex // guards the rest
	sim, sm *process   // nil once we have ended it ourselves
	smHost  string
	version string
	err     error
}

// Start brings up a lab, and returns when its SA answers. The context covers
// only that: the lab stays until Close.
func Start(ctx context.Context, c Config) (*Lab, error) {
	f, err := c.fabric()
	if err != nil {
		return nil, err
	}
	smHost, client := f.hosts()
	size := f.size()
	l := &Lab{
		smArgs:   anchorPaths(c.OpenSMArgs),
		host:     client.Name,
		canHost:  map[string]bool{},
		guids:    f.guids(),
		patience: time.Minute + time.Duration(size.lids)*30*time.Millisecond,
		done:     make(chan struct{}),
	}
	for _, n := range f.nodes {
		l.canHost[n.Name] = canHost(n)
	}
	if l.programs, err = findPrograms(c.OpenSM); err != nil {
		return nil, err
	}
	if l.box, err = newSandbox(); err != nil {
		return nil, err
	}
	for _, warning := range f.warnings {
		c.progress("%s", warning)
	}
	c.progress("starting ibsim (CA ports: %d, switches: %d)", size.caPorts, size.switches)
	err = l.writeFiles(f)
	if err == nil {
		err = l.startSim(ctx, size)
	}
	if err == nil {
		c.progress("OpenSM is discovering the fabric")
		err = l.startSM(ctx, smHost.Name, func() { c.progress("OpenSM is assigning LIDs and routes") })
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

const netFile = "fabric.net"

func (l *Lab) writeFiles(f *fabric) (err error) {
	for name, data := range map[string][]byte{netFile: f.netFile(), nodeTable: f.nodeTable(), smConfigFile: []byte(smConfig)} {
		if err := os.WriteFile(l.box.path(name), data, 0o600); err != nil {
			return err
		}
	}
	if err := syscall.Mkfifo(l.box.path(consoleIn), 0o600); err != nil {
		return fmt.Errorf("cannot make ibsim's console in %s: %w", l.box.dir, err)
	}
	if l.console, err = openConsole(l.box.dir); err != nil {
		return err
	}
	return l.writeWrappers()
}

func (s size) simArgs() []string {
	return []string{
		"-N", strconv.Itoa(s.nodes), "-S", strconv.Itoa(max(s.switches, 1)), "-P", strconv.Itoa(s.ports),
		"-L", strconv.Itoa(maxLIDs + 1),
	}
}

func (l *Lab) startSim(ctx context.Context, s size) error {
	// Being a writer too, ibsim never reads an end of file, on which it would
	// spin. os.OpenFile would make the descriptor non-blocking.
	fd, err := syscall.Open(l.box.path(consoleIn), syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot open ibsim's console: %w", err)
	}
	console := os.NewFile(uintptr(fd), consoleIn)
	defer console.Close()
	cmd := exec.Command(l.programs.ibsim, append(s.simArgs(), "-s", "-f", consoleOut, netFile)...)
	cmd.Stdin, cmd.Env = console, environ("IBSIM_SOCKNAME="+l.SockName())
	sim, err := l.box.start("ibsim", cmd)
	if err != nil {
		return err
	}
	l.sim = sim
	go l.watch(sim)
	return l.await(ctx, sim, func() (bool, error) { return simListens(l.SockName()), nil })
}

// await polls until p is ready.
func (l *Lab) await(ctx context.Context, p *process, ready func() (bool, error)) error {
	overdue := time.After(l.patience)
	for {
		if ok, err := ready(); ok {
			return nil
		} else if err != nil {
			return l.explain(err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped waiting for %s: %w", p.name, ctx.Err())
		case <-p.ended:
			return p.obituary()
		case <-overdue:
			return fmt.Errorf("%s was not ready after %v; %s", p.name, l.patience.Round(time.Second), p.lastWords())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// explain replaces a failure to talk to ibsim with ibsim's death, if that is the cause.
func (l *Lab) explain(err error) error {
	select {
	case <-l.done:
		return l.Err()
	case <-time.After(time.Second):
		return err
	}
}

// watch fires Done if p ends by itself.
func (l *Lab) watch(p *process) {
	<-p.ended
	l.mu.Lock()
	defer l.mu.Unlock()
	if (p == l.sim || p == l.sm) && l.err == nil {
		l.err = p.obituary()
		close(l.done)
	}
}

// Close ends OpenSM and ibsim and removes the lab's folder. Further calls do nothing.
func (l *Lab) Close() error {
	l.closeOnce.Do(func() {
		l.mu.Lock()
		running := []*process{l.sm, l.sim}
		l.sim, l.sm = nil, nil
		l.mu.Unlock()
		for _, p := range running {
			if p != nil {
				l.closeErr = errors.Join(l.closeErr, p.kill())
			}
		}
		l.closeErr = errors.Join(l.closeErr, l.box.close())
	})
	return l.closeErr
}

// Done is closed when OpenSM or ibsim ends by itself, but not by KillSM or Close.
func (l *Lab) Done() <-chan struct{} { return l.done }

// Err is nil until Done is closed. Then it says what ended, with the end of its log.
func (l *Lab) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// SockName is the lab's IBSIM_SOCKNAME.
func (l *Lab) SockName() string { return filepath.Base(l.box.dir) }

// Host is the node that clients attach to, their SIM_HOST: the second CA, or
// the first if there is only one.
func (l *Lab) Host() string { return l.host }

// GUIDs returns the CA port GUIDs, in the topology's order.
func (l *Lab) GUIDs() []uint64 { return slices.Clone(l.guids) }

// Console returns the console that Attach gives to processes in the lab.
func (l *Lab) Console() *Console { return l.console }

// NodeOf is Console.NodeOf.
func (l *Lab) NodeOf(portGUID uint64) (string, bool) { return l.console.NodeOf(portGUID) }

// Unlink is Console.Unlink.
func (l *Lab) Unlink(node string) error { return l.console.Unlink(node) }

// Relink is Console.Relink.
func (l *Lab) Relink(node string) error { return l.console.Relink(node) }
