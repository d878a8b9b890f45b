package guest

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"ibstress/internal/doctor"
	"ibstress/umadio"
)

// wantChecks runs a doctor with --json. All checks must pass but those listed, as name=outcome.
func wantChecks(t *testing.T, p *process, code int, others string) (r doctor.Report) {
	t.Helper()
	check(t, json.Unmarshal(p.wantExit(t, code).stdout.Bytes(), &r))
	var got []string
	for _, c := range r.Checks {
		if c.Outcome != doctor.Pass {
			got = append(got, c.Name+"="+string(c.Outcome))
		}
		if c.Outcome == doctor.Fail && (c.Detail == "" || c.Remedy == "") {
			t.Errorf("no cause or no remedy: %+v", c)
		}
	}
	if got := strings.Join(got, " "); got != others || len(r.Checks) != 11 {
		t.Errorf("of %d checks, %q did not pass; want %q", len(r.Checks), got, others)
	}
	return r
}

func TestDoctor(t *testing.T) {
	const noSA = "sa=skip proxy=skip smp=skip"
	wantChecks(t, load(t, "doctor", "-t", "50"), 3, "sa=fail proxy=skip smp=skip")
	wantChecks(t, ibstress(t, "doctor", "--json", "-"), 3, "port=fail "+noSA)

	sa := serve(t, 8, habits{})
	r := wantChecks(t, load(t, "doctor"), 0, "smp=skip")
	if len(r.Ports) != 1 || r.Ports[0].LinkLayer != "Ethernet" || len(r.Verbs) != 1 || r.Verbs[0].Name != "rxe0" || len(sa.Groups()) != 1 {
		t.Errorf("ports %+v, verbs devices %+v, groups left %+v", r.Ports, r.Verbs, sa.Groups())
	}

	check(t, os.Chmod(port(t).Node, 0o600))
	wantChecks(t, asNobody(load(t, "doctor")), 3,
		"permission=fail register_old=skip register_old_vendor=skip register_new=skip register_fallback=skip "+noSA)

	_, err := open(t).Register(umadio.Agent{Class: 0x2f, ClassVersion: 1, Methods: umadio.MethodSet(64)})
	check(t, err)
	wantChecks(t, load(t, "doctor"), 1, "register_old=fail smp=skip")
}
