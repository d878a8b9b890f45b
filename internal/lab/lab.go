// Package lab runs a private OpenSM on a simulated fabric: our own, or ibsim. A lab
// needs no privilege, any number can run at once, and none leaves a process or a
// file behind, even if its owner is killed.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"ibstress/internal/link"
	"ibstress/internal/topology"
	"ibstress/results"
)

// Lab is a running OpenSM and its fabric. Its methods are safe for concurrent use.
type Lab struct {
	*layout
	box    *sandbox
	opensm string // the program
	conf   *smConf
	setup  results.SMSetup
	shape  results.Fabric
	// plainPaths is for Status, and checksLeaks says that OpenSM has a sanitizer that does.
	plainPaths, checksLeaks bool
	// link is link.Direct or link.Ibsim, and fallback why it is not the former although that was the default.
	link, fallback string
	network        network
	direct         *direct       // the network, if it is our own
	keep           string        // the folder that gets its files, if any
	patience       time.Duration // how long a program may take to come up
	wantedStandbys int
	done           chan struct{}
	// life ends when the lab is closed.
	life context.Context
	end  context.CancelFunc

	closeOnce sync.Once
	closeErr  error
	// acting lets one action at a time work on the SMs.
	acting   sync.Mutex
	watchers watchers

	mu     sync.Mutex // guards the rest
	closed bool
	sim    *process // nil unless the lab is on ibsim
	// sms has all SMs that were started, and master the latest to be or become the master.
	sms    []*opensm
	master *opensm
	// open is the SM whose SA is, if any, and openedAt since when.
	open          *opensm
	openedAt      time.Time
	profiler      *Profiler
	unlinked, off map[string]bool
	cablesMoved   time.Time
	timedSweeps   int
	// The rest is for Status.
	version           string
	events            []Event
	replacing, frozen bool
	waiting           string
	complaints        map[string]*Complaint
	warnings          []string
	faults            []*results.SMFault
	err               error
}

// Start brings up a lab, and returns when its SA answers. The context covers
// only that: the lab stays until Close.
func Start(ctx context.Context, c Config) (*Lab, error) {
	s, err := c.subnet()
	if err != nil {
		return nil, badConfig(err)
	}
	l := &Lab{
		wantedStandbys: c.Standbys, done: make(chan struct{}), unlinked: map[string]bool{}, off: map[string]bool{},
		complaints: map[string]*Complaint{},
	}
	if l.conf, err = c.smConf(); err != nil {
		return nil, badConfig(err)
	}
	if l.opensm, err = c.findOpenSM(); err != nil {
		return nil, err
	}
	l.checksLeaks = checksLeaks(ctx, l.opensm, c.LinkPreload)
	if c.Keep != "" {
		if l.keep, err = claimFolder(c.Keep); err != nil {
			return nil, badConfig(fmt.Errorf("--keep-lab: %w", err))
		}
		c.progress("its files will be kept in %s", l.keep)
	}
	if l.box, err = newSandbox(); err != nil {
		return nil, err
	}
	l.life, l.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := l.start(ctx, c, s); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context, c Config, s *subnet) error {
	if err := syscall.Mkfifo(l.box.path(consoleIn), 0o600); err != nil {
		return fmt.Errorf("cannot make the lab's console in %s: %w", l.box.dir, err)
	}
	if err := l.startNetwork(ctx, c, s); err != nil {
		return err
	}
	c.progress("OpenSM is discovering the fabric")
	priority := asConfigured
	if c.Standbys > 0 {
		priority = masterPriority
	}
	err := l.startMaster(ctx, l.hosts[0], priority, func() { c.progress("OpenSM is assigning LIDs and routes") })
	if err != nil {
		return err
	}
	if l.direct != nil && c.Client == "" {
		l.client = l.direct.chooseClient(c.PKey)
	}
	if c.Standbys > 0 {
		c.progress("the standbys are discovering the fabric")
		if err := l.readyStandbys(ctx, l.sms[0], c.Standbys); err != nil {
			return err
		}
		l.Settle(ctx, l.sweepLimit())
	}
	l.locked(func() { l.events = nil }) // the first master is no change
	if l.direct != nil {
		go l.trackOwnTime()
	}
	if l.direct != nil && !l.conf.setsSweeps {
		go l.standInForTimedSweeps()
	}
	return cmp.Or(l.writeWrappers(), l.serveControl())
}

// adopt takes what the lab keeps of a subnet that has been fitted to its network, and writes its files.
func (l *Lab) adopt(c Config, s *subnet, canHost func(*topology.Node) bool) (err error) {
	if l.layout, err = newLayout(s, canHost, c); err != nil {
		return badConfig(err)
	}
	size := s.size()
	l.patience = time.Minute + time.Duration(size.lids)*(30*time.Millisecond+1000*c.SMPLatency)
	l.setup = results.SMSetup{Options: l.conf.options(), UnknownOptions: l.conf.unknown}
	l.plainPaths = !l.conf.spreadsLanes() && !slices.ContainsFunc(pathLimits, func(key string) bool { return l.setup.Options[key] != "" })
	l.shape = results.Fabric{Switches: size.switches, Levels: len(topology.Levels(s.nodes)), SMPLatencyNS: int64(c.SMPLatency)}
	l.warnings = slices.Concat(s.warnings, l.conf.warnings)
	files := map[string][]byte{linkFile: []byte(l.link)}
	if l.link == link.Ibsim || l.keep != "" {
		files[netFile] = s.netFile()
	}
	if l.conf.dumpsSA {
		files[saDump] = l.conf.seed
	}
	for name, data := range files {
		if err := os.WriteFile(l.box.path(name), data, 0o600); err != nil {
			return err
		}
	}
	c.progress("starting the fabric (CA ports: %d, switches: %d)", size.caPorts, size.switches)
	return nil
}

var errOverdue = errors.New("was not ready")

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
			return l.obituaryWithStack(p)
		case <-l.done:
			return l.Err()
		case <-overdue:
			return fmt.Errorf("%s %w after %v; %s", p.name, errOverdue, l.patience.Round(time.Second), p.lastWords())
		case <-time.After(min(10*time.Millisecond+time.Since(began)/100, 100*time.Millisecond)):
		}
	}
}

// obituaryWithStack is for a program that has ended before anybody could ask for the lab's Status.
func (l *Lab) obituaryWithStack(p *process) (err error) {
	p.readLog()
	l.locked(func() {
		err = p.obituary()
		if f := p.faults.fatal; f != nil {
			err = errors.Join(err, errors.New(strings.Join(f.Stack, "\n")))
		}
	})
	return err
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
	p.readLog()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed && !killed() && l.err == nil {
		l.err = p.obituary()
		close(l.done)
	}
}

// Close ends OpenSM and the fabric, and removes the lab's folder. Further calls do nothing.
// It fails if OpenSM's sanitizer then finds a leak.
func (l *Lab) Close() error {
	l.closeOnce.Do(func() {
		l.closeErr = l.reportLeaks()
		l.end()
		var running []*process
		l.locked(func() { l.closed, running = true, l.processes() })
		for _, p := range running {
			l.closeErr = errors.Join(l.closeErr, p.kill())
		}
		if l.keep != "" {
			l.closeErr = errors.Join(l.closeErr, l.keepFiles())
		}
		if l.network != nil {
			l.network.close()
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

// SockName is the lab's IBSIM_SOCKNAME. On our own fabric it only names the lab.
func (l *Lab) SockName() string { return filepath.Base(l.box.dir) }
