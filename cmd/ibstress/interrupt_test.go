package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/need"
	"ibstress/mad"
	"ibstress/results"
)

func savedResult(t *testing.T, path string) *results.Result {
	t.Helper()
	content, err := os.ReadFile(path)
	mustDo(t, err)
	saved, err := results.Read(bytes.NewReader(content))
	mustDo(t, err)
	return saved.Result
}

func TestASignalCleansUpAndKeepsTheResult(t *testing.T) {
	l := labtest.Start(t, 256)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		for _, group := range []string{"--private", "--group=" + mad.Broadcast.String()} {
			p := underLoad(prepare(t, l, "mcm-rereg", group, "--duration=1h", "--workers=2", "--json=-"))
			mustDo(t, p.Process.Signal(signal))
			if r := p.exits(130).result(); !r.Partial || len(r.Errors) > 0 || len(r.Ports.Failed) > 0 {
				t.Errorf("%v, %s: partial %v, errors %q, failed ports %v", signal, group, r.Partial, r.Errors, r.Ports.Failed)
			}
			if expectNoOwnGroups(t, l); group != "--private" {
				expectMembers(t, l, mad.Broadcast, 256)
			}
		}
	}
}

func TestASignalAtAnyMomentLeavesNoGroup(t *testing.T) {
	l := labtest.Start(t, 128)
	for _, args := range []string{"mcm-rereg --private", "mcm-churn --groups=50 --members=3", "failover --groups=3 --paths=2"} {
		for wait := 4 * time.Millisecond; wait < 200*time.Millisecond; wait += wait / 2 {
			p := prepare(t, l, strings.Fields(args+" --duration=1h")...)
			mustDo(t, p.Start())
			time.Sleep(wait)
			mustDo(t, p.Process.Signal(syscall.SIGTERM))
			p.exitsWith(130, -1) // the signal itself ends a program that has sent nothing yet
			expectNoOwnGroups(t, l)
		}
	}
}

func TestCleanUpWaitsForAFrozenSM(t *testing.T) {
	l := labtest.Start(t, 256)
	p := underLoad(prepare(t, l, "mcm-rereg", "--duration=1h"))
	mustDo(t, l.FreezeSM())
	mustDo(t, p.Process.Signal(syscall.SIGINT))
	time.Sleep(2 * time.Second)
	mustDo(t, l.ThawSM())
	p.exits(130)
	expectMembers(t, l, mad.Broadcast, 256)
}

func TestASecondSignalSkipsCleanUpAndTheAdviceWorks(t *testing.T) {
	l := labtest.Start(t, 256)
	p := underLoad(prepare(t, l, "mcm-rereg", "--private", "--duration=1h", "--json=-"))
	mustDo(t, l.FreezeSM())
	mustDo(t, p.Process.Signal(syscall.SIGINT))
	time.Sleep(2 * echo)
	mustDo(t, p.Process.Signal(syscall.SIGINT))
	advice := regexp.MustCompile(`to remove them: ibstress (.*)`).FindStringSubmatch(strings.Join(p.exits(130).result().Errors, "\n"))
	mustDo(t, l.ThawSM())
	if advice == nil {
		t.Fatalf("no command to remove the group:\n%s", &p.stderr)
	}
	ibstress(t, l, 0, strings.Fields(advice[1])...)
	expectNoOwnGroups(t, l)
}

// rescued reads the result that a run could not write where it was asked to.
func rescued(p *process) *results.Result {
	p.t.Helper()
	path := regexp.MustCompile(`the result is saved in (\S+)`).FindStringSubmatch(p.stderr.String())
	if path == nil {
		p.t.Fatalf("the result is lost:\n%s", &p.stderr)
	}
	return savedResult(p.t, path[1])
}

func TestOutputFailures(t *testing.T) {
	l := labtest.StartOnIbsim(t, 64) // ulimit -f would bind the direct link's memory too
	run := func(t *testing.T, args ...string) *process {
		p := prepare(t, l, append([]string{"mcm-rereg", "--private"}, args...)...)
		p.Env = append(p.Env, "TMPDIR="+t.TempDir())
		t.Cleanup(func() { expectNoOwnGroups(t, l) })
		return p
	}
	closedPipe := func(t *testing.T) *os.File {
		r, w, err := os.Pipe()
		mustDo(t, err)
		mustDo(t, r.Close())
		t.Cleanup(func() { _ = w.Close() })
		return w
	}
	whole := func(t *testing.T, r *results.Result) {
		if r.Partial || r.Ports.Total != 64 || r.RatePerS == 0 {
			t.Errorf("partial %v, %d ports, %v a second", r.Partial, r.Ports.Total, r.RatePerS)
		}
	}
	t.Run("the result into a closed pipe", func(t *testing.T) {
		p := run(t, "--json=-")
		p.Stdout = closedPipe(t)
		whole(t, rescued(p.exits(1).says("broken pipe")))
	})
	t.Run("both streams closed", func(t *testing.T) {
		p := run(t, "--json=r.json", "-G") // on ibsim, -G makes it print a warning in mid-run
		p.Stdout, p.Stderr = closedPipe(t), closedPipe(t)
		whole(t, savedResult(t, filepath.Join(p.exits(0).Dir, "r.json")))
	})
	t.Run("a full disk", func(t *testing.T) {
		whole(t, rescued(run(t, "--json=/dev/full").exits(1).says("no space left", "re-registered")))
	})
	t.Run("every disk full", func(t *testing.T) {
		old := writeFile(t, "r.json", `{"format_version": 1}`)
		p := run(t, "--json", old)
		p.Path, p.Args = need.Program(t, "sh"), slices.Concat([]string{"sh", "-c", `ulimit -f 1 && exec "$@"`, "sh"}, p.Args)
		printed := p.exits(1).says("file too large", "on standard error").stderr.String()
		saved, err := results.Read(strings.NewReader(printed[strings.Index(printed, "{") : strings.LastIndex(printed, "}")+1]))
		mustDo(t, err)
		whole(t, saved.Result)
		content, _ := os.ReadFile(old)
		if files, _ := os.ReadDir(filepath.Dir(old)); string(content) != `{"format_version": 1}` || len(files) != 1 {
			t.Errorf("the folder has %v, and the earlier result is now %.40q", files, content)
		}
	})
}

// processesUnder lists the processes that work in a folder, or name it.
func processesUnder(dir string) (names []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		command, _ := os.ReadFile(path + "/cmdline")
		if cwd, _ := os.Readlink(path + "/cwd"); strings.HasPrefix(cwd, dir) || bytes.Contains(command, []byte(dir)) {
			names = append(names, strings.ReplaceAll(string(command), "\x00", " "))
		}
	}
	return names
}

func TestKillLeavesNoLab(t *testing.T) {
	for _, name := range []string{"ibsim", "ibsim-run", "opensm"} {
		need.Program(t, name)
	}
	for when, start := range map[string]func(*process) *process{
		"while the lab starts": func(p *process) *process { return startUntil(p, "OpenSM") },
		"under load":           underLoad,
	} {
		dir := t.TempDir()
		p := prepare(t, nil, "mcm-rereg", "--target=lab", "--ports=256", "--duration=1h", "--json=r.json")
		p.Dir, p.Env = dir, append(p.Env, "TMPDIR="+dir)
		if running := processesUnder(start(p).Dir); len(running) < 3 {
			t.Errorf("%s only these run: %q", when, running)
		}
		mustDo(t, p.Process.Kill())
		p.exits(-1)
		for end := time.Now().Add(20 * time.Second); ; time.Sleep(20 * time.Millisecond) {
			files, _ := os.ReadDir(dir)
			if running := processesUnder(dir); len(files)+len(running) == 0 {
				break
			} else if time.Now().After(end) {
				t.Fatalf("killed %s, it left %v and %q", when, files, running)
			}
		}
	}
}

func TestRunsShareOneIbsim(t *testing.T) {
	l := labtest.StartConfig(t, lab.Config{Ports: 16, Link: link.Ibsim})
	first := underLoad(prepare(t, l, "path", "--duration=1h", "--json=-"))
	second := underLoad(prepare(t, l, "path", "--duration=1h", "--window=240", "--json=-"))
	ibstress(t, l, 3, "query", "--force").says("other runs have all the requests in flight")
	inFlight := 0
	for _, p := range []*process{first, second} {
		mustDo(t, p.Process.Signal(syscall.SIGINT))
		phases := p.exits(130).result().Phases
		inFlight += phases[len(phases)-1].Loads[0].Window.Max
	}
	if second.says("another run is using this ibsim"); inFlight > 256 {
		t.Errorf("the runs had %d requests in flight", inFlight)
	}
	ibstress(t, l, 0, "query", "-t5000")
}
