package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/results"
)

// program is the real binary, which the tests of this package run. It is on their PATH too.
var program string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "ibstress-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "ibstress")
	build := exec.Command("go", "build", "-o", program, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	m.Run()
}

// process is one run of the program.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
}

// prepare makes a run ready, in a folder of its own, and in a lab if l is not nil.
func prepare(t *testing.T, l *lab.Lab, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, program, args...), t: t}
	p.Dir, p.Env, p.Stdout, p.Stderr = t.TempDir(), os.Environ(), &p.stdout, &p.stderr
	if l != nil {
		p.Env = append(p.Env, l.Env()...)
	}
	return p
}

// ibstress runs the program, and fails the test unless it exits with code.
func ibstress(t *testing.T, l *lab.Lab, code int, args ...string) *process {
	t.Helper()
	return prepare(t, l, args...).exits(code)
}

// exits starts the process if it has not been, waits, and fails the test unless it exits with code.
func (p *process) exits(code int) *process {
	p.t.Helper()
	if p.Process == nil {
		if err := p.Start(); err != nil {
			p.t.Fatal(err)
		}
	}
	if err := p.Wait(); p.ProcessState.ExitCode() != code {
		p.t.Fatalf("%q ended with %v, and not with exit %d\n%.4000s%.4000s", p.Args[1:], err, code, &p.stdout, &p.stderr)
	}
	return p
}

// says fails the test unless the process has printed each of the texts, on either stream.
func (p *process) says(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if !strings.Contains(p.stdout.String()+p.stderr.String(), text) {
			p.t.Errorf("%q does not say %q\n%.4000s%.4000s", p.Args[1:], text, &p.stdout, &p.stderr)
		}
	}
	return p
}

// result reads what --json - has printed. Reading checks that its counts add up.
func (p *process) result() *results.Result {
	p.t.Helper()
	saved, err := results.Read(bytes.NewReader(p.stdout.Bytes()))
	if err != nil || saved.Result == nil {
		p.t.Fatalf("%q printed no result: %v", p.Args[1:], err)
	}
	return saved.Result
}

// writeFile makes a file for one test, and returns its path.
func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
