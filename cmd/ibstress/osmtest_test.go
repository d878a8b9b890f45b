package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ibstress/internal/lab/labtest"
	"ibstress/internal/osmtest"
)

func readText(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// checks reads the report that --json - has printed.
func (p *process) checks() (r osmtest.Report) {
	p.t.Helper()
	if err := json.Unmarshal(p.stdout.Bytes(), &r); err != nil {
		p.t.Fatalf("%q printed no report: %v", p.Args[1:], err)
	}
	return r
}

func onModel(t *testing.T, code int, args ...string) *process {
	t.Helper()
	return ibstress(t, nil, code, append([]string{"osmtest", "--target", "model", "--ports", "4"}, args...)...)
}

func TestOsmtestTakesOsmtestsFlags(t *testing.T) {
	t.Parallel()
	p := onModel(t, 0, "-f", "q", "-vf", "0x7", "-V", "-v", "-d2", "-d", "4", "-m", "100", "-w", "1", "-t", "500", "-G", "-g", "0002c90300000011", "-l", "log")
	if log := readText(t, p.Dir, "log"); log != p.stdout.String() || !strings.Contains(log, "simulated") {
		t.Error(log)
	}
	if !strings.Contains(readText(t, p.Dir, "qos.txt"), "SL-to-VL of LID 0x1:") {
		t.Error("qos.txt lacks a table")
	}
	onModel(t, 0, "-p").says("0x0002c90300000011")
	if text := onModel(t, 0, "-fc", "-d1", "-i", "-").stdout.String(); !strings.HasPrefix(text, "#\n# Node") || strings.Contains(text, "DEFINE_PATH") {
		t.Error(text)
	}
	if r := onModel(t, 0, "-fm", "-M4", "--json", "-").says("all MLIDs").checks(); !r.Simulated {
		t.Error("the model is not marked as simulated")
	}
	p = onModel(t, 4, "-ff", "-s2", "--queries", "30", "--require", "p99<1ns", "--junit", "-").says("missed p99<1ns")
	if !strings.HasPrefix(p.stdout.String(), "<?xml") || !strings.Contains(p.stdout.String(), "<failure") {
		t.Error(p.stdout.String())
	}
}

func TestOsmtestRefusesBadInput(t *testing.T) {
	t.Parallel()
	bad := writeFile(t, "bad.dat", "DEFINE_NODE\nlid one\n")
	for line, want := range map[string]string{
		"-f x": "-f", "-s5": "-s", "-M0": "-M", "-d7": "-d", "-g zz": "not a GUID", "-fe -g 0x5": "the local port of this target is",
		"-f v": "write one with -f c", "-i none.dat": "no inventory none.dat", "-fv -i " + bad: "line 2: lid",
		"-fm --qps 5": "is for -f f", "-fm --clean 0x12345": "runs no flow", "-fc -i no/such/x": "cannot write",
		"-fv -i " + bad + " --junit " + bad: "named twice", "-fc --json osmtest.dat": "named twice", "-fs --qos-file x": "is for -f q",
	} {
		if p := onModel(t, 2, strings.Fields(line)...).says(want); p.stdout.Len() > 0 {
			t.Errorf("%s printed %s", line, &p.stdout)
		}
	}
}

func TestOsmtestKeepsTheOldInventoryIfItFails(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "old.dat", "DEFINE_NODE")
	onModel(t, 1, "-fc", "-i", file, "--model-refuse", "50%").says("was not written")
	p := onModel(t, 3, "-fc", "-i", file, "--model-loss", "100%", "-t", "1", "--junit", "junit.xml")
	if readText(t, file) != "DEFINE_NODE" || !strings.Contains(readText(t, p.Dir, "junit.xml"), `errors="1"`) {
		t.Error("the inventory has changed, or JUnit shows no error")
	}
}

func TestOsmtestHidesTheKey(t *testing.T) {
	t.Parallel()
	p := onModel(t, 3, "--sm-key", "0x5ec2e7", "-t", "1", "--junit", "-")
	if text := strings.ToLower(p.stdout.String() + p.stderr.String()); strings.Contains(text, "5ec2e7") || strings.Contains(text, "6210279") {
		t.Error(text)
	}
}

// actAt acts once, when a process's standard error has a text.
type actAt struct {
	p    *process
	text string
	act  func()
}

func (a *actAt) Write(b []byte) (int, error) {
	if a.act != nil && strings.Contains(string(b), a.text) {
		a.act()
		a.act = nil
	}
	return a.p.stderr.Write(b)
}

func TestOsmtestExits3WhenItsTransportGoes(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 4)
	p := prepare(t, l, "osmtest", "--queries", "1000000000000", "--json", "-")
	p.Stderr = &actAt{p, "register", func() { _ = l.Close() }}
	if r := p.exits(3).checks(); !r.Partial {
		t.Errorf("%+v", r)
	}
}

func TestOsmtestCleansUpWhenInterrupted(t *testing.T) {
	t.Parallel()
	p := prepare(t, nil, "osmtest", "--target", "model", "--queries", "1000000000000", "--json", "-")
	p.Stderr = &actAt{p, "register", func() { _ = p.Process.Signal(syscall.SIGINT) }}
	r := p.exits(130).checks()
	if last := r.Checks[len(r.Checks)-1]; !r.Partial || last.Name != "clean-up" || last.Outcome != osmtest.Pass {
		t.Errorf("%+v", r)
	}
}

func TestOsmtestMakesOneCheckOfTheStressLoad(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"-s1", "-s2", "-s3", "-s4"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := onModel(t, 0, mode, "--queries", "30", "--json", "-").checks()
			if last := r.Checks[len(r.Checks)-1]; last.Flow != "stress" || last.Detail != mode+": 30 answered" {
				t.Error(last.Text(true))
			}
		})
	}
	onModel(t, 1, "-ff", "--queries", "300", "--model-refuse", "30%", "--retries", "0", "--junit", "-").says(`<failure message="-s1: `)
}

func TestCommandsFailIfTheyCannotPrint(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	for _, line := range []string{"osmtest -fe", "osmtest -p", "osmtest -fe --junit -", "osmtest -ff --queries 9", "doctor", "doctor --json -", "guids",
		"mcm-rereg", "sweep mcm-rereg --vary rounds=1,2"} {
		p := prepare(t, nil, append(strings.Fields(line), "--target", "model", "--ports", "4")...)
		p.Env = append(p.Env, "TMPDIR="+t.TempDir())
		p.Stdout = full
		p.exits(1).says("no space left on device")
	}
}
