package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/need"
	"ibstress/results"
)

// withoutLibrary returns an environment with an empty cache and no compiler.
func withoutLibrary(t *testing.T, env []string) []string {
	return append(env, "XDG_CACHE_HOME="+t.TempDir(), "CC=no-such-compiler")
}

// usedLink fails the test unless the process has printed a result that names the link.
func (p *process) usedLink(want string) *results.Result {
	p.t.Helper()
	r := p.result()
	if got := r.Settings["lab-link"]; got != want {
		p.t.Errorf("%q used the link %q, want %q", p.Args[1:], got, want)
	}
	return r
}

func TestALabFallsBackOnIbsimAndSaysWhy(t *testing.T) {
	labtest.Need(t)
	t.Parallel()
	wrapper := writeFile(t, "opensm", "#!/bin/sh\ncase $LD_PRELOAD in *umad2sim*) ;; *) unset LD_PRELOAD ;; esac\nexec "+need.Program(t, "opensm")+` "$@"`+"\n")
	mustDo(t, os.Chmod(wrapper, 0o700))
	for why, spoil := range map[string]func(*process){
		"no C compiler":   func(p *process) { p.Env = withoutLibrary(t, p.Env) },
		"cannot be built": func(p *process) { p.Env = append(withoutLibrary(t, p.Env), "CC=false") },
		"has not loaded":  func(p *process) { p.Args = append(p.Args, "--opensm", wrapper) },
	} {
		run := func(code int, args ...string) *process {
			p := prepare(t, nil, append([]string{"query", "--target=lab", "--ports=4", "--json=-"}, args...)...)
			spoil(p)
			return p.exits(code).says(why)
		}
		if r := run(0).usedLink(link.Ibsim); !strings.Contains(fmt.Sprint(r.Warnings), why) {
			t.Errorf("the result warns %q", r.Warnings)
		}
		run(3, "--lab-link=direct")
		if why == "no C compiler" {
			run(3, "--table").says("needs RMPP")
		}
	}
}

func TestRunsInALabUseItsLink(t *testing.T) {
	t.Parallel()
	const ports, nodes = 300, 318
	l := labtest.Start(t, ports)
	query := []string{"query", "--json=-", "-t5000"}
	ibstress(t, l, 2, append(query, "--lab-link=ibsim")...).says("to `ibstress lab` itself")
	ibstress(t, l, 0, append(query, "--workers=12", "-G")...).says("carry a GRH to fe80::2:c903:0:1").usedLink(link.Direct)

	table := ibstress(t, l, 0, append(query, "--table", "--rounds=1")...).usedLink(link.Direct)
	if op := table.Phases[slices.IndexFunc(table.Phases, func(p results.Phase) bool { return p.Measured })].Loads[0].Ops[0]; op.Records != op.Succeeded*nodes || op.Records == 0 {
		t.Errorf("%d records in %d tables", op.Records, op.Succeeded)
	}
	if i := slices.IndexFunc(table.Phases, func(p results.Phase) bool { return p.Name == "find-top-lid" }); i >= 0 {
		t.Error("the ports were found one LID at a time")
	}
	if n := strings.Count(ibstress(t, l, 0, "guids").stdout.String(), "0x"); n != ports {
		t.Errorf("guids lists %d ports", n)
	}
	if out, err := labtest.Command(t, l, "saquery", "NodeRecord").Output(); strings.Count(string(out), "NodeRecord dump") != nodes {
		t.Errorf("saquery lists %d nodes: %v", strings.Count(string(out), "NodeRecord dump"), err)
	}

	onIbsim := labtest.StartOnIbsim(t, 4)
	ibstress(t, onIbsim, 0, query...).usedLink(link.Ibsim)
	own := func(args ...string) *process { // the same simulator, as if the user had started it
		p := prepare(t, onIbsim, append(query, args...)...)
		p.Env = append(p.Env, "IBSTRESS_LAB=")
		return p
	}
	own("--target=ibsim").exits(0).usedLink(link.Ibsim)
	own("--target=ibsim", "--lab-link=direct").exits(2).says("is your own")
}

func TestDroppedRequestsAreCounted(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 4)
	p := underLoad(prepare(t, l, "query", "--record=classportinfo", "--qps=1e9", "--duration=1h", "-t1", "--retries=0", "--window=2048", "--max-silence=5s", "--json=-"))
	mustDo(t, l.FreezeSM())
	r := p.exits(3).says("the link dropped").result()
	dropped := int64(r.Findings[slices.IndexFunc(r.Findings, func(f results.Finding) bool { return f.Name == "dropped_requests" })].Value)
	if unanswered := r.Requests.Sent - r.Requests.Answered; dropped <= 0 || dropped > unanswered-link.MaxUnread {
		t.Errorf("%d dropped of %d unanswered", dropped, unanswered)
	}
}
