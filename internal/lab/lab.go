// Package lab runs a private OpenSM on a fabric simulated by ibsim. A lab needs
// no privilege, any number can run at once, and none leaves a process or a file
// behind, even if its owner is killed.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"ibstress/results"
)

// Lab is a running OpenSM and ibsim. Its methods are safe for concurrent use.
type Lab struct {
	*layout
	box      *sandbox
	programs programs
	conf     *smConf
	setup    results.SMSetup
	shape    results.Fabric
	link     labLink
	host     string
	keep     string        // the folder that gets its files, if any
	patience time.Duration // how long a program may take to come up
	done     chan struct{}
	// life ends when the lab is closed.
	life context.Context
	end  context.CancelFunc

	closeOnce sync.Once
	closeErr  error
	// acting lets one action at a time work on the SMs, and console one command on ibsim.
	acting, console sync.Mutex

	mu     sync.Mutex // guards the rest
	closed bool
	sim    *process
	// sms has all SMs that were started, and master the latest to be or become the master.
	sms      []*opensm
	master   *opensm
	profiler *Profiler
	unlinked map[string]bool
	// reconnecting is until when the sweep may take that brings a relinked SM or client back; zero once it has.
	reconnecting time.Time
	// The rest is for Status.
	version           string
	events            []Event
	replacing, frozen bool
	waiting           string
	complaints        map[string]*Complaint
	warnings          []string
	err               error
}

// Start brings up a lab, and returns when its SA answers. The context covers
// only that: the lab stays until Close.
func Start(ctx context.Context, c Config) (*Lab, error) {
	f, conf, err := c.read()
	if err != nil {
		return nil, err
	}
	smHost, client := f.hosts()
	size := f.size()
	l := &Lab{
		layout:     newLayout(f),
		conf:       conf,
		setup:      results.SMSetup{Options: conf.options(), UnknownOptions: conf.unknown},
		shape:      results.Fabric{Switches: size.switches},
		host:       client.Name,
		patience:   time.Minute + time.Duration(size.lids)*30*time.Millisecond,
		done:       make(chan struct{}),
		unlinked:   map[string]bool{},
		complaints: map[string]*Complaint{},
		warnings:   append(f.warnings, conf.warnings...),
	}
	if l.programs, err = findPrograms(c.OpenSM); err != nil {
		return nil, err
	}
	if c.Keep != "" {
		if l.keep, err = claimFolder(c.Keep); err != nil {
			return nil, fmt.Errorf("%w: --keep-lab: %w", ErrBadConfig, err)
		}
		c.progress("its files will be kept in %s", l.keep)
	}
	if l.box, err = newSandbox(); err != nil {
		return nil, err
	}
	l.life, l.end = context.WithCancel(context.WithoutCancel(ctx))
	c.progress("starting ibsim (CA ports: %d, switches: %d)", size.caPorts, size.switches)
	err = cmp.Or(l.writeFiles(f), l.openLink(ctx, c))
	if err == nil {
		err = l.startSim(ctx, size, c.MLIDs)
	}
	if err == nil {
		c.progress("OpenSM is discovering the fabric")
		err = l.startMaster(ctx, smHost.Name, asConfigured, func() { c.progress("OpenSM is assigning LIDs and routes") })
	}
	if err == nil {
		l.locked(func() { l.events = nil }) // the first master is no change
		err = l.serveControl()
	}
	if err == nil {
		err = l.checkLink(c)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

const (
	netFile      = "fabric.net"
	defaultMLIDs = 1024
)

func (l *Lab) writeFiles(f *fabric) error {
	files := map[string][]byte{netFile: f.netFile()}
	if l.conf.dumpsSA {
		files[saDump] = l.conf.seed
	}
	for name, data := range files {
		if err := os.WriteFile(l.box.path(name), data, 0o600); err != nil {
			return err
		}
	}
	if err := syscall.Mkfifo(l.box.path(consoleIn), 0o600); err != nil {
		return fmt.Errorf("cannot make ibsim's console in %s: %w", l.box.dir, err)
	}
	return nil
}

func (s size) simArgs() []string {
	return []string{
		"-N", strconv.Itoa(s.nodes), "-S", strconv.Itoa(max(s.switches, 1)), "-P", strconv.Itoa(s.ports),
		"-L", strconv.Itoa(maxLIDs + 1),
		"-I", // the GUIDs have been checked, and ibsim would search all nodes again for each
	}
}

func (l *Lab) startSim(ctx context.Context, s size, mlids int) error {
	// Being a writer too, ibsim never reads an end of file, on which it would
	// spin. os.OpenFile would make the descriptor non-blocking.
	fd, err := syscall.Open(l.box.path(consoleIn), syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot open ibsim's console: %w", err)
	}
	console := os.NewFile(uintptr(fd), consoleIn)
	defer console.Close()
	cmd := exec.Command(l.programs.ibsim, append(s.simArgs(), "-M", strconv.Itoa(cmp.Or(mlids, defaultMLIDs)), "-s", "-f", consoleOut, netFile)...)
	cmd.Stdin, cmd.Env = console, environ("IBSIM_SOCKNAME="+l.SockName())
	sim, err := l.box.start("ibsim", cmd, nil)
	if err != nil {
		return err
	}
	l.locked(func() { l.sim = sim })
	go l.watch(sim, func() bool { return false })
	return l.await(ctx, sim, func() (bool, error) { return simListens(l.SockName()), nil })
}

// simListens reports whether ibsim has bound its control socket, whose name ends in a NUL.
func simListens(sock string) bool {
	conn, err := net.Dial("unixgram", "@"+sock+":ctl\x00")
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// await polls until p is ready, less often as time passes.
func (l *Lab) await(ctx context.Context, p *process, ready func() (bool, error)) error {
	began, overdue := time.Now(), time.After(l.patience)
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
		case <-l.done:
			return l.Err()
		case <-overdue:
			return fmt.Errorf("%s was not ready after %v; %s", p.name, l.patience.Round(time.Second), p.lastWords())
		case <-time.After(min(10*time.Millisecond+time.Since(began)/100, 100*time.Millisecond)):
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

// watch fires Done if p ends by itself. It calls killed under the lock.
func (l *Lab) watch(p *process, killed func() bool) {
	<-p.ended
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed && !killed() && l.err == nil {
		l.err = p.obituary()
		close(l.done)
	}
}

// Close ends OpenSM and ibsim and removes the lab's folder. Further calls do nothing.
func (l *Lab) Close() error {
	l.closeOnce.Do(func() {
		l.end()
		var running []*process
		l.locked(func() { l.closed, running = true, l.processes() })
		for _, p := range running {
			l.closeErr = errors.Join(l.closeErr, p.kill())
		}
		if l.keep != "" {
			l.closeErr = errors.Join(l.closeErr, l.keepFiles())
		}
		l.closeErr = errors.Join(l.closeErr, l.box.close())
		l.closeLink()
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
