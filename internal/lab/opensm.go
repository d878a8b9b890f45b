package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"ibstress/internal/link"
)

// opensm is one OpenSM process. A lab has one master, and after Prepare a standby.
// All work in the lab's folder, and so share the cache of LIDs and the SA's dump,
// as the SMs of a site do that keeps those files in step.
type opensm struct {
	*process
	host, conf string

	// The lab's lock guards the rest.
	priority int
	killed   bool   // by the lab, or told to end
	stopped  bool   // by a Stop
	state    string // as its log says: DISCOVERING, STANDBY or MASTER
	// master is when it last became the master, and up when its SA then opened.
	master, up time.Time
	// yielded is when it last became a standby, and loaded says that it has read its new priority.
	yielded   time.Time
	loaded    bool
	logsInfo  bool   // its log has the level of information
	lastError string // the latest error of routing in its log
}

const (
	stateMaster  = "MASTER"
	stateStandby = "STANDBY"
	// asConfigured leaves an SM the priority that its options give it.
	asConfigured = -1
)

var errNoSM = errors.New("the lab's OpenSM is not running")

func (sm *opensm) running() bool { return !sm.killed && !sm.hasEnded() }

// StartSM starts OpenSM again after KillSM, and returns when its SA answers.
// On another host it has another LID; an empty host means the same as before.
func (l *Lab) StartSM(ctx context.Context, host string) error {
	if _, err := l.runningMaster(); err == nil {
		return errors.New("the lab already has an OpenSM")
	}
	l.locked(func() { host = cmp.Or(host, l.master.host) })
	if !slices.Contains(l.hosts, host) {
		return fmt.Errorf("the lab has no CA named %q that can run OpenSM", host)
	}
	return l.startMaster(ctx, host, asConfigured, func() {})
}

// startMaster calls routing once, when discovery is over.
func (l *Lab) startMaster(ctx context.Context, host string, priority int, routing func()) error {
	sm, err := l.launchSM(host, priority)
	if err != nil {
		return err
	}
	l.locked(func() { l.master = sm })
	if err := l.awaitSA(ctx, sm.process, nil, routing); err != nil {
		return errors.Join(err, l.killSM(sm))
	}
	go l.watch(sm.process, func() bool { return sm.killed })
	return nil
}

// masterOtherThan returns the SM that is the master now, unless there is none or it is old.
func (l *Lab) masterOtherThan(old *opensm) (master *opensm) {
	l.readLogs()
	l.locked(func() {
		if l.master != old && l.master.state == stateMaster {
			master = l.master
		}
	})
	return master
}

// awaitSA waits until an SM other than old is the master and its SA is open, unless p ends first. The log says so, unless the
// user has silenced it. Asking the SA is second best: it waits behind a storm, and its late replies cause errors in the log.
func (l *Lab) awaitSA(ctx context.Context, p *process, old *opensm, routing func()) error {
	routing = sync.OnceFunc(routing)
	return l.await(ctx, p, func() (up bool, err error) {
		sm := l.masterOtherThan(old)
		if sm == nil {
			return false, nil
		}
		routing()
		var inLog bool
		l.locked(func() { up, inLog = !sm.up.IsZero(), sm.logsInfo })
		if up || inLog {
			return up, nil
		}
		if up, err = l.network.isSAOpen(ctx, sm.host); up {
			l.locked(func() { l.noteUp(sm, time.Now()) })
		}
		return up, err
	})
}

// isIn reports whether sm has entered a state, and is still in it.
func (l *Lab) isIn(sm *opensm, state string) (in bool) {
	sm.readLog()
	l.locked(func() { in = sm.state == state })
	return in
}

// launchSM starts every OpenSM of the lab. The first has opensm.conf and
// opensm.log, the second opensm-2.conf and opensm-2.log, and so on.
func (l *Lab) launchSM(host string, priority int) (*opensm, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, errors.New("the lab is closed")
	}
	suffix := ""
	if len(l.sms) > 0 {
		suffix = fmt.Sprint("-", len(l.sms)+1)
	}
	sm := &opensm{host: host, conf: "opensm" + suffix + ".conf", priority: priority}
	if err := l.writeConf(sm); err != nil {
		return nil, err
	}
	args := slices.Concat(l.conf.args, []string{"-F", sm.conf})
	if priority != asConfigured {
		args = append(args, "-p", strconv.Itoa(priority))
	}
	env, words := l.network.launcher()
	words = slices.Concat(words, []string{l.opensm}, args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = append(environ(env...), envSocket+"="+l.SockName(), link.EnvHost+"="+host, "OSM_CACHE_DIR=.", "OSM_TMP_DIR=.")
	cmd.Env = slices.Concat(cmd.Env, sanitizerEnv(false), []string{envHeap + "=" + sm.conf + ".heap"})
	var err error
	if sm.process, err = l.box.start("OpenSM"+suffix, cmd, func(lines []byte) { l.readSMLog(sm, lines) }); err != nil {
		return nil, err
	}
	l.sms = append(l.sms, sm)
	if l.profiler != nil {
		if err := l.profiler.attachToNew(sm.process); err != nil {
			l.warn(err.Error())
		}
	}
	return sm, nil
}

// writeConf replaces an SM's opensm.conf, which it reads again at each heavy sweep.
func (l *Lab) writeConf(sm *opensm) error {
	lines := l.conf.lines
	if sm.priority != asConfigured {
		lines = lines.with(confLines{{"sm_priority", strconv.Itoa(sm.priority)}})
	}
	if sm.priority == yieldingPriority {
		// At each poll the standby sends a lower master a trap, and each trap would begin the discovery anew.
		lines = lines.with(confLines{{"sweep_on_trap", "FALSE"}})
	}
	path := l.box.path(sm.conf)
	if err := os.WriteFile(path+".new", lines.text(), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (l *Lab) runningMaster() (*opensm, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.master.running() {
		return nil, errNoSM
	}
	return l.master, nil
}

// killSM ends an SM as a crash would, without firing Done.
func (l *Lab) killSM(sm *opensm) error { return l.endSM(sm, sm.kill) }

// stopSM has an SM end by itself, without firing Done.
func (l *Lab) stopSM(sm *opensm) error { return l.stopSMWithin(l.life, sm, l.patience) }

func (l *Lab) stopSMWithin(ctx context.Context, sm *opensm, patience time.Duration) error {
	l.locked(func() { sm.stopped = true })
	return l.endSM(sm, func() error {
		for end := time.Now().Add(patience); time.Now().Before(end); {
			_ = sm.Signal(syscall.SIGTERM) // again, as OpenSM can miss a signal; it may just have ended
			select {
			case <-sm.ended:
				return nil
			case <-ctx.Done():
				return sm.kill()
			case <-time.After(time.Second):
			}
		}
		return cmp.Or[error](sm.kill(), &StuckError{"the master on " + sm.host + " hangs: it does not end on SIGTERM"})
	})
}

func (l *Lab) endSM(sm *opensm, end func() error) error {
	l.locked(func() {
		sm.sample()
		if l.profiler != nil {
			l.profiler.sampleThreads()
		}
		sm.killed = true
		l.noteOpenSA(time.Now())
	})
	if err := end(); err != nil {
		return err
	}
	sm.readLog()
	l.network.forget(sm.Pid)
	return nil
}

// KillSM ends the master as a crash would, and starts no other. The fabric stays up.
func (l *Lab) KillSM() error {
	sm, err := l.runningMaster()
	if err != nil {
		return err
	}
	return l.killSM(sm)
}

// FreezeSM stops the master, and returns when all of its threads stand still.
// Requests queue up until ThawSM.
func (l *Lab) FreezeSM() error {
	sm, err := l.runningMaster()
	if err != nil {
		return err
	}
	return sm.stop()
}

// ThawSM lets a frozen master go on. On ibsim, OpenSM takes that as an order to sweep, and does so within 10 s.
func (l *Lab) ThawSM() error {
	sm, err := l.runningMaster()
	if err != nil {
		return err
	}
	return sm.Signal(syscall.SIGCONT)
}

// processes returns the running SMs, and ibsim if there is one. The caller holds the lock.
func (l *Lab) processes() []*process {
	var all []*process
	for _, sm := range l.sms {
		if sm.running() {
			all = append(all, sm.process)
		}
	}
	if l.sim != nil {
		all = append(all, l.sim)
	}
	return all
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
