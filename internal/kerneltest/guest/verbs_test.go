package guest

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ibstress/results"
)

// verbsObjects is the kernel's own count of what rxe0 holds.
func verbsObjects(t *testing.T) string {
	t.Helper()
	out, err := exec.Command("rdma", "resource", "show", "rxe0").Output()
	check(t, err)
	return string(out)
}

func TestVerbs(t *testing.T) {
	port(t)
	before := verbsObjects(t)
	verbs := func(t *testing.T, args string) *process { return ibstress(t, strings.Fields("verbs "+args)...) }
	result := func(t *testing.T, p *process) (r results.Result) {
		check(t, json.Unmarshal(p.stdout.Bytes(), &r))
		return r
	}

	t.Run("check", func(t *testing.T) {
		verbs(t, "--check --qp-state rts").wantExit(t, 0).wantSaid(t, "libibverbs.so.1", "send all of this", "qp-rts            ok on 1 port", "qp-query          ok on 1 port")
	})
	t.Run("churn", func(t *testing.T) {
		r := result(t, verbs(t, "--rounds 50 --workers 2 --live 4 --json -").wantExit(t, 0))
		var steps []string
		for _, op := range r.Phases[0].Loads[0].Ops {
			if steps = append(steps, op.Name); op.Succeeded != 50 {
				t.Errorf("%s succeeded %d times", op.Name, op.Succeeded)
			}
		}
		if r.Simulated || !slices.Equal(steps, []string{"cq-create", "cq-destroy", "qp-create", "qp-init", "qp-query", "qp-destroy"}) {
			t.Errorf("simulated %v, steps %v", r.Simulated, steps)
		}
	})
	t.Run("fill", func(t *testing.T) {
		verbs(t, "--fill --fill-max 40").wantExit(t, 0).wantSaid(t, "took 40 QPs and refused none")
		verbs(t, "--cqe 1000000").wantExit(t, 2).wantSaid(t, "at most 32,767 entries")
	})
	t.Run("contexts and sizes", func(t *testing.T) {
		verbs(t, "--ops context,qp --qp-state rts --send-wr 16 --rounds 5 --verbose").wantExit(t, 0).wantSaid(t, "context-close", "40 operations succeeded")
		verbs(t, "--send-wr 1000000000").wantExit(t, 2).wantSaid(t, "a QP of rxe0 takes at most")
		verbs(t, "--qp-state rtr --gid-index 200").wantExit(t, 2).wantSaid(t, "rxe0 port 1 has no GID there")
	})
	t.Run("the kernel sees the live QPs, and a signal ends them", func(t *testing.T) {
		p := verbs(t, "--ops qp --qp-state rts --live 7 --qps 0.01 --duration 10m --json -")
		check(t, p.Start())
		await(t, "seven QPs in RTS and one new", func() bool {
			out, _ := exec.Command("rdma", "resource", "show", "qp").Output()
			return strings.Count(string(out), "type RC state RTS") == 7 && strings.Contains(string(out), "type RC state RESET")
		})
		check(t, p.Process.Signal(syscall.SIGINT))
		if r := result(t, p.wantExit(t, 130)); !r.Partial || len(r.Errors) > 0 {
			t.Errorf("partial %v, errors %v", r.Partial, r.Errors)
		}
	})
	t.Run("no permission", func(t *testing.T) {
		shell(t, "chmod 600 /dev/infiniband/uverbs*")
		asNobody(verbs(t, "")).wantExit(t, 3).wantSaid(t, "no permission")
	})
	if after := verbsObjects(t); after != before {
		t.Errorf("the kernel held %q, and now holds %q", before, after)
	}
}
