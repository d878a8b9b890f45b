package guest

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ibstress/internal/human"
	"ibstress/mad"
	"ibstress/results"
)

// process is a run of the real ibstress.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// ibstress prepares a run.
func ibstress(t *testing.T, args ...string) *process {
	p := &process{Cmd: exec.CommandContext(t.Context(), "ibstress", args...)}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

// toSA prepares a command that addresses the SA on the port itself.
func toSA(t *testing.T, command string, args ...string) *process {
	return ibstress(t, slices.Concat([]string{command, "--sm-gid", mad.GID(port(t).GID).String()}, args)...)
}

// load prepares a load whose result is its standard output. Its timeout is too
// long for the emulation to cause one, unless the arguments set another.
func load(t *testing.T, command string, args ...string) *process {
	if !slices.Contains(args, "-t") {
		args = append(args, "-t", "20000")
	}
	return toSA(t, command, append(args, "--json", "-")...)
}

// wantExit runs the process, unless it has been started, and waits for it to end with a code.
func (p *process) wantExit(t *testing.T, code int) *process {
	t.Helper()
	if p.Process == nil {
		check(t, p.Start())
	}
	if err := p.Wait(); !errors.As(err, new(*exec.ExitError)) {
		check(t, err)
	}
	if p.ProcessState.ExitCode() != code {
		t.Fatalf("%s: %s, want %d\n%.2000s\n%s", p, p.ProcessState, code, &p.stdout, &p.stderr)
	}
	return p
}

// wantSaid checks that the process printed each of the texts.
func (p *process) wantSaid(t *testing.T, texts ...string) *process {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.stderr.String()+p.stdout.String(), text) {
			t.Errorf("%s did not say %q:\n%.2000s\n%s", p, text, &p.stdout, &p.stderr)
		}
	}
	return p
}

// result returns the result of a load, whose counts must add up.
func (p *process) result(t *testing.T) (r results.Result) {
	t.Helper()
	check(t, json.Unmarshal(p.stdout.Bytes(), &r))
	if q := r.Requests; q.Sent != q.Answered+q.TimedOut+q.Abandoned || r.Target != "umad" || r.Simulated {
		t.Errorf("on target %s, simulated %v: %+v", r.Target, r.Simulated, q)
	}
	return r
}

func listOf(guids []uint64) string {
	var list strings.Builder
	for _, guid := range guids {
		list.WriteString(human.GUID(guid) + "\n")
	}
	return list.String()
}

func guidFile(t *testing.T, guids []uint64) string {
	path := filepath.Join(t.TempDir(), "guids.list")
	check(t, os.WriteFile(path, []byte(listOf(guids)), 0o644))
	return path
}
