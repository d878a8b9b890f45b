package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// process is a program that runs in a sandbox.
type process struct {
	*os.Process
	*logFile
	name  string
	ended chan struct{}
	exit  *os.ProcessState // set before ended is closed
	// What sample last found. The lab's lock guards it.
	cpu          time.Duration
	rss, peakRSS int64
	// anonymous is the part of rss that is neither a file nor the link's.
	anonymous int64
	faults    faultReader
}

// start runs cmd in the sandbox, with its output in the file <name>.log.
// If read is not nil, it gets that output in whole lines.
func (s *sandbox) start(name string, cmd *exec.Cmd, read func(lines []byte)) (*process, error) {
	log, err := os.OpenFile(s.path(strings.ToLower(name)+".log"), os.O_RDWR|os.O_CREATE|os.O_APPEND|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	p := &process{name: name, logFile: &logFile{file: log, read: read}, ended: make(chan struct{})}
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.ExtraFiles = append(cmd.ExtraFiles, s.sweeper.pipe)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: s.killer.cmd.Process.Pid}
	if err := cmd.Start(); err != nil {
		log.Close()
		return nil, fmt.Errorf("cannot start %s: %w", name, err)
	}
	p.Process = cmd.Process
	go func() {
		_ = cmd.Wait()
		p.exit = cmd.ProcessState
		close(p.ended)
	}()
	go p.follow(p.ended)
	return p, nil
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// kill ends p and waits for it.
func (p *process) kill() error {
	if err := p.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.ended
	return nil
}

// stop stops p, and returns when all of its threads stand still.
func (p *process) stop() error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if !p.anyThread(func(state byte) bool { return state != 'T' }) {
			return nil
		}
	}
	return fmt.Errorf("%s did not stop", p.name)
}

// threads calls f with the id of each thread of p, and one of its files in /proc.
func (p *process) threads(file string, f func(id string, text []byte)) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/%s", p.Pid, file))
	for _, path := range paths {
		if text, err := os.ReadFile(path); err == nil && !p.hasEnded() {
			f(filepath.Base(filepath.Dir(path)), text)
		}
	}
}

// anyThread reports whether a thread of p is in such a state, as ps spells it.
func (p *process) anyThread(in func(state byte) bool) (found bool) {
	p.threads("stat", func(_ string, stat []byte) {
		if i := bytes.LastIndexByte(stat, ')') + 2; i < len(stat) && in(stat[i]) {
			found = true
		}
	})
	return found
}

var memoryLines = regexp.MustCompile(`VmHWM:\s*(\d+) kB\nVmRSS:\s*(\d+) kB(?:\nRssAnon:\s*(\d+) kB)?`)

// sample reads p's CPU time and memory. Once it has ended, the last figures stay.
func (p *process) sample() bool {
	if p.hasEnded() {
		return false
	}
	cpu, err := cpuTime(p.Pid)
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
	m := memoryLines.FindSubmatch(status)
	if err != nil || m == nil {
		return false
	}
	peak, _ := strconv.ParseInt(string(m[1]), 10, 64)
	rss, _ := strconv.ParseInt(string(m[2]), 10, 64)
	anonymous, _ := strconv.ParseInt(string(m[3]), 10, 64)
	p.cpu, p.anonymous = cpu, anonymous<<10
	p.rss, p.peakRSS = rss<<10, max(peak<<10, p.peakRSS) // the kernel's count of the peak is not exact
	return true
}

// cpuTime reads a process's clock of clock_getcpuclockid(3), since /proc counts only in steps of 10 ms.
func cpuTime(pid int) (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &used)
	return time.Duration(used.Nano()), err
}
