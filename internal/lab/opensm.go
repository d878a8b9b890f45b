package lab

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// smConfig moves every file that OpenSM would look for in /etc/opensm to the
// lab's folder. All else is OpenSM's default.
const (
	smConfigFile = "opensm.conf"
	smConfig     = `partition_config_file partitions.conf
qos_policy_file qos-policy.conf
prefix_routes_file prefix-routes.conf
per_module_logging_file per-module-logging.conf
torus_config torus-2QoS.conf
node_name_map_name /dev/null
`
)

var (
	errNoSM     = errors.New("the lab's OpenSM is not running")
	versionLine = regexp.MustCompile(`(?m)^OpenSM \S+`)
)

// StartSM starts OpenSM again after KillSM, and returns when its SA answers.
// On another host it has another LID; an empty host means the same as before.
func (l *Lab) StartSM(ctx context.Context, host string) error {
	l.mu.Lock()
	host = cmp.Or(host, l.smHost)
	l.mu.Unlock()
	if !l.canHost[host] {
		return fmt.Errorf("the lab has no CA named %q that can run OpenSM", host)
	}
	return l.startSM(ctx, host, func() {})
}

// startSM calls routing once, when discovery is over.
func (l *Lab) startSM(ctx context.Context, host string, routing func()) error {
	p, err := dialProbe(l.SockName(), host)
	if err != nil {
		return l.explain(err)
	}
	defer p.close()
	sm, err := l.launchSM(host)
	if err != nil {
		return err
	}
	routing = sync.OnceFunc(routing)
	err = l.await(ctx, sm, func() (bool, error) {
		l.noteVersion(sm)
		lid, active, err := p.port()
		if lid != 0 {
			routing()
		}
		return active && p.ask(l.SockName(), lid, 100*time.Millisecond), err
	})
	if err != nil {
		_, _ = l.endSM()
		return err
	}
	l.noteVersion(sm)
	go l.watch(sm)
	return nil
}

func (l *Lab) launchSM(host string) (*process, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.sim == nil:
		return nil, errors.New("the lab is closed")
	case l.sm != nil:
		return nil, errors.New("the lab already has an OpenSM")
	}
	// No timed sweeps, which would disturb a measurement; traps still cause
	// them. -d2 flushes the log, so that a crash leaves its last lines.
	args := []string{l.programs.opensm, "-F", smConfigFile, "-f", "stdout", "-s", "0", "-d2"}
	cmd := exec.Command(l.programs.ibsimRun, append(args, l.smArgs...)...)
	cmd.Env = environ("IBSIM_SOCKNAME="+l.SockName(), "SIM_HOST="+host, "OSM_CACHE_DIR=.", "OSM_TMP_DIR=.")
	sm, err := l.box.start("OpenSM", cmd)
	if err == nil {
		l.sm, l.smHost = sm, host
	}
	return sm, err
}

func (l *Lab) noteVersion(sm *process) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.version == "" {
		l.version = strings.Clone(versionLine.FindString(sm.logEnd()))
	}
}

// Version is how OpenSM names itself, such as "OpenSM 3.3.23".
func (l *Lab) Version() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version
}

func (l *Lab) runningSM() (*process, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sm == nil {
		return nil, errNoSM
	}
	select {
	case <-l.sm.ended:
		return nil, errNoSM
	default:
		return l.sm, nil
	}
}

// endSM kills OpenSM without firing Done, and returns where it ran.
func (l *Lab) endSM() (host string, err error) {
	l.mu.Lock()
	sm, host := l.sm, l.smHost
	l.sm = nil
	l.mu.Unlock()
	if sm == nil {
		return "", errNoSM
	}
	return host, sm.kill()
}

// KillSM ends OpenSM as a crash would. The fabric stays up.
func (l *Lab) KillSM() error {
	host, err := l.endSM()
	if err != nil {
		return err
	}
	// ibsim frees a dead client's slot only when it fails to hand it a MAD.
	// If this one cannot be sent, the next request to the SA does the same.
	if p, err := dialProbe(l.SockName(), host); err == nil {
		defer p.close()
		if lid, _, err := p.port(); err == nil {
			p.ask(l.SockName(), lid, time.Second)
		}
	}
	return nil
}

// FreezeSM stops OpenSM, and returns when all of its threads stand still.
// Requests queue up until ThawSM.
func (l *Lab) FreezeSM() error {
	sm, err := l.runningSM()
	if err != nil {
		return err
	}
	if err := sm.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if stopped(sm.Pid) {
			return nil
		}
	}
	return errors.New("OpenSM did not stop")
}

func stopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	for _, path := range threads {
		if status, err := os.ReadFile(path); err == nil && !bytes.Contains(status, []byte("\nState:\tT")) {
			return false
		}
	}
	return true
}

// ThawSM lets a frozen OpenSM go on.
func (l *Lab) ThawSM() error {
	sm, err := l.runningSM()
	if err != nil {
		return err
	}
	return sm.Signal(syscall.SIGCONT)
}

var memoryLines = regexp.MustCompile(`VmHWM:\s*(\d+) kB\nVmRSS:\s*(\d+) kB`)

// Usage returns the CPU time and resident memory of the running OpenSM.
func (l *Lab) Usage() (cpu time.Duration, rssBytes, peakRSSBytes int64, err error) {
	sm, err := l.runningSM()
	if err != nil {
		return 0, 0, 0, err
	}
	// The clock of clock_getcpuclockid(3): /proc counts only in steps of 10 ms.
	var ts unix.Timespec
	if err := unix.ClockGettime(int32(^sm.Pid<<3|2), &ts); err != nil {
		return 0, 0, 0, fmt.Errorf("cannot read OpenSM's CPU clock: %w", err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", sm.Pid))
	if err != nil {
		return 0, 0, 0, err
	}
	m := memoryLines.FindSubmatch(status)
	if m == nil {
		return 0, 0, 0, errors.New("/proc does not show OpenSM's memory")
	}
	peak, _ := strconv.ParseInt(string(m[1]), 10, 64)
	rss, _ := strconv.ParseInt(string(m[2]), 10, 64)
	return time.Duration(ts.Nano()), rss << 10, peak << 10, nil
}
