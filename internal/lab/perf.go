package lab

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Profiler runs Linux's perf on each of a lab's SMs, also on those that start later.
type Profiler struct {
	lab  *Lab
	perf string

	// The lab's lock guards the rest.
	records []*perfRecord
	on      bool
	// since is when it was last turned on, and measured the time for which it was on before.
	since    time.Time
	measured time.Duration
	// ran has the CPU time of each thread when it was last read, and busy the part used while on.
	ran, busy map[string]time.Duration
}

// perfRecord is a "perf record", which takes commands on one pipe and acknowledges them on another.
type perfRecord struct {
	*process
	sm           *process
	data         string
	control, ack *os.File
}

// Hot is one of OpenSM's functions, and its share of the samples.
type Hot struct {
	Symbol string
	Share  float64
}

// Profile is where a lab's SMs spent their time.
type Profile struct {
	// Hot has the busiest functions, the largest first.
	Hot     []Hot
	Samples int64
	// Unnamed is the share of the samples in the code of OpenSM's own that has no symbols.
	Unnamed float64
	// BusiestThread is the share of the measured time for which one thread ran.
	BusiestThread float64
}

const (
	perfHertz = "1999"
	maxHot    = 40
)

// FindPerf returns the path of perf, or says how to get it.
func FindPerf() (string, error) {
	path, err := findProgram("perf")
	if err != nil {
		return "", errors.New("--sm-perf needs Linux's perf, which is not installed; on Debian run: sudo apt install linux-perf (on Ubuntu: linux-tools-generic)")
	}
	return path, nil
}

// Profile attaches perf to the SMs, turned off. A lab has one profiler at a time, until its Finish.
func (l *Lab) Profile() (*Profiler, error) {
	perf, err := FindPerf()
	if err != nil {
		return nil, err
	}
	p := &Profiler{lab: l, perf: perf, ran: map[string]time.Duration{}, busy: map[string]time.Duration{}}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.profiler != nil {
		return nil, errors.New("another run is profiling this lab")
	}
	for _, sm := range l.sms {
		if sm.running() && err == nil {
			err = p.attach(sm.process)
		}
	}
	if err != nil {
		return nil, errors.Join(err, p.detach())
	}
	l.profiler = p
	return p, nil
}

// attachToNew is attach for an SM that has just been started. It stands still meanwhile, so that no new
// thread is missed. An SM that is up must not: its clients would wait, and on ibsim it would then sweep the fabric.
func (p *Profiler) attachToNew(sm *process) error {
	defer func() { _ = sm.Signal(syscall.SIGCONT) }() // if it has ended, the lab says so
	if err := sm.stop(); err != nil {
		return err
	}
	return p.attach(sm)
}

// attach starts perf on an SM.
func (p *Profiler) attach(sm *process) error {
	name := strings.Replace(sm.name, "OpenSM", "perf", 1)
	r := &perfRecord{sm: sm, data: p.lab.box.path(name + ".data")}
	commands, control, err := os.Pipe()
	if err != nil {
		return err
	}
	ack, acks, err := os.Pipe()
	if err != nil {
		return errors.Join(err, commands.Close(), control.Close())
	}
	r.control, r.ack = control, ack
	cmd := exec.Command(p.perf, "record", "--event=cpu-clock", "--freq="+perfHertz, "--delay=-1", "--control=fd:3,4",
		"--no-buildid-cache", "--no-bpf-event", "--mmap-pages=16", "--output="+r.data, "--pid="+strconv.Itoa(sm.Pid))
	cmd.ExtraFiles, cmd.Env = []*os.File{commands, acks}, p.environ()
	r.process, err = p.lab.box.start(name, cmd, nil)
	if err = errors.Join(err, commands.Close(), acks.Close()); r.process == nil {
		return errors.Join(err, control.Close(), ack.Close())
	}
	p.records = append(p.records, r)
	if r.turn(p.on) == nil {
		return nil
	}
	_ = r.kill()
	paranoid, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	return fmt.Errorf("perf cannot profile OpenSM. Without root it needs kernel.perf_event_paranoid at 2 or less (it is %s), "+
		"and a container must allow perf_event_open; %s", bytes.TrimSpace(paranoid), r.lastWords())
}

// environ keeps perf from the user's ~/.perfconfig and ~/.debug, and from the network.
func (p *Profiler) environ() []string {
	return environ("HOME="+p.lab.box.dir, "PERF_CONFIG=/dev/null", "DEBUGINFOD_URLS=", "LC_ALL=C")
}

func (r *perfRecord) turn(on bool) error {
	command := "disable\n"
	if on {
		command = "enable\n"
	}
	_ = r.ack.SetReadDeadline(time.Now().Add(time.Minute))
	_, err := r.control.WriteString(command)
	if err == nil {
		_, err = r.ack.Read(make([]byte, 16))
	}
	return err
}

// Measure turns the profiler on or off.
func (p *Profiler) Measure(on bool) {
	p.lab.mu.Lock()
	defer p.lab.mu.Unlock()
	if on == p.on {
		return
	}
	if !on {
		p.sampleThreads()
		p.measured += time.Since(p.since)
	}
	for _, r := range p.records {
		if !r.sm.hasEnded() && r.turn(on) != nil && !r.sm.hasEnded() {
			p.lab.warn("the profile lacks a part of the run, as perf ended early; " + r.lastWords())
		}
	}
	if on {
		p.sampleThreads()
	}
	p.on, p.since = on, time.Now()
}

// sampleThreads reads the threads' CPU time. Unlike perf without root, it includes the kernel's work for them.
func (p *Profiler) sampleThreads() {
	for _, r := range p.records {
		r.sm.threads("schedstat", func(id string, stat []byte) {
			var ran time.Duration
			if _, err := fmt.Sscan(string(stat), &ran); err != nil {
				return
			}
			if p.on {
				p.busy[id] += ran - p.ran[id]
			}
			p.ran[id] = ran
		})
	}
}

// detach ends each perf, which then completes its file.
func (p *Profiler) detach() (err error) {
	for _, r := range p.records {
		_ = r.Signal(syscall.SIGINT) // it ends with its SM
		select {
		case <-r.ended:
		case <-time.After(time.Minute):
			err = errors.Join(err, errors.New("perf did not end"), r.kill())
		}
		err = errors.Join(err, r.control.Close(), r.ack.Close())
	}
	return err
}

// Finish ends the profiler, and returns what it has found.
func (p *Profiler) Finish() (Profile, error) {
	p.Measure(false)
	p.lab.locked(func() { p.lab.profiler = nil })
	var profile Profile
	err := p.detach()
	samples := map[string]int64{}
	var unnamed int64
	for _, r := range p.records {
		err = cmp.Or(err, p.read(r, func(object, symbol string, n int64) {
			if profile.Samples += n; strings.HasPrefix(symbol, "0x") || strings.Trim(symbol, "0") == "" {
				if symbol = "[" + strings.Trim(object, "[]") + "]"; ownObject.MatchString(object) {
					unnamed += n
				}
			} else if strings.HasPrefix(object, "[kernel") {
				symbol += " [kernel]"
			}
			samples[symbol] += n
		}))
	}
	if err != nil || profile.Samples == 0 {
		return profile, err
	}
	symbols := slices.SortedFunc(maps.Keys(samples), func(a, b string) int { return cmp.Or(cmp.Compare(samples[b], samples[a]), cmp.Compare(a, b)) })
	for _, symbol := range symbols[:min(len(symbols), maxHot)] {
		profile.Hot = append(profile.Hot, Hot{symbol, float64(samples[symbol]) / float64(profile.Samples)})
	}
	profile.Unnamed = float64(unnamed) / float64(profile.Samples)
	for _, busy := range p.busy {
		profile.BusiestThread = min(max(profile.BusiestThread, busy.Seconds()/p.measured.Seconds()), 1)
	}
	return profile, nil
}

var (
	ownObject = regexp.MustCompile(`opensm|libosm`)
	// reportLine has the samples, the object and the symbol.
	reportLine = regexp.MustCompile(`^\s*(\d+)\s*\t\s*(.*?)\s*\t\s*\[.\] (.*?)\s*(?:\t.*)?$`)
)

// read calls add for each function in which a perf has samples.
func (p *Profiler) read(r *perfRecord, add func(object, symbol string, samples int64)) error {
	cmd := exec.Command(p.perf, "report", "--stdio", "--quiet", "--input="+r.data, "--sort=dso,symbol", "--fields=sample,dso,symbol", "--field-separator=\t")
	var said bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = p.lab.box.dir, p.environ(), &said
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	report, err := cmd.Output()
	if err != nil && !strings.Contains(said.String(), "no samples") {
		return fmt.Errorf("perf cannot read %s (%w): %s", filepath.Base(r.data), err, lastLines(said.String()))
	}
	for lines := bufio.NewScanner(bytes.NewReader(report)); lines.Scan(); {
		if m := reportLine.FindStringSubmatch(lines.Text()); m != nil {
			n, _ := strconv.ParseInt(m[1], 10, 64)
			add(m[2], m[3], n)
		}
	}
	return nil
}
