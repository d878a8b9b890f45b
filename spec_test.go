package ibstress_test

import (
	"context"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"ibstress"
	"ibstress/ibstresstest"
	"ibstress/internal/alloctest"
	"ibstress/internal/lab/labtest"
	"ibstress/mad"
	"ibstress/results"
)

func loads(all ...ibstress.Load) []ibstress.Load { return all }

func lastLoad(r *results.Result) results.Load {
	for i := len(r.Phases) - 1; ; i-- {
		if r.Phases[i].Measured {
			return r.Phases[i].Loads[0]
		}
	}
}

func TestASpecAndItsFlagsAreTheSameRun(t *testing.T) {
	path := ibstress.Path{Pattern: ibstress.Random, QoSClass: new(uint16(0))}
	typed := ibstresstest.RunSpec(t, ibstress.Spec{
		Target: ibstress.Model, Ports: 8, Faults: ibstress.Faults{Delay: time.Millisecond},
		Loads: loads(ibstress.Paced{Load: path, Rounds: 2, Retries: new(0), Timeout: 5 * time.Second}),
	})
	words := "--target=model --ports=8 --model-delay=1ms --pattern=random --qos-class=0 --rounds=2 --retries=0 -t5000"
	flagged, err := ibstress.Run(t.Context(), "path", strings.Fields(words)...)
	if err != nil {
		t.Fatal(err)
	}
	if typed.Command != flagged.Command || !maps.Equal(typed.Settings, flagged.Settings) ||
		!maps.Equal(lastLoad(typed).Settings, lastLoad(flagged).Settings) || typed.Requests != flagged.Requests {
		t.Errorf("%+v\n%+v", typed, flagged)
	}
}

func TestABadSpecIsRefusedBeforeAnythingIsOpened(t *testing.T) {
	path := ibstress.Path{}
	one := []ibstress.Paced{{Load: path}}
	for want, spec := range map[string]ibstress.Spec{
		"no load to measure":       {},
		"is nil":                   {Loads: loads(nil)},
		"not both":                 {Loads: loads(path), Phases: []ibstress.Phase{{Loads: one}}},
		"two loads are named":      {Loads: loads(path, path)},
		"two phases are named":     {Phases: []ibstress.Phase{{Name: "a", Loads: one}, {Name: "a", Loads: one}}},
		`"labb" is not one of`:     {Target: "labb", Loads: loads(path)},
		`--ports: "-1"`:            {Ports: -1, Loads: loads(path)},
		`--pattern: "all"`:         {Loads: loads(ibstress.Path{Pattern: "all"})},
		`--window: "-8"`:           {Loads: loads(ibstress.Rereg{Window: -8})},
		"number of milliseconds":   {Loads: loads(ibstress.Paced{Load: path, Timeout: 100})},
		"is for --target model":    {Target: ibstress.Umad, Faults: ibstress.Faults{Loss: 0.1}, Loads: loads(path)},
		"a port twice":             {GUIDs: []uint64{1, 1}, Loads: loads(path)},
		"cannot be paced again":    {Loads: loads(ibstress.Paced{Load: ibstress.Paced{Load: path}})},
		"needs --force":            {Target: ibstress.Umad, Loads: loads(ensureService{})},
		"needs a line such as nod": {Phases: []ibstress.Phase{{Loads: one, Events: []ibstress.Event{{Action: ibstress.Unlink}}}}},
	} {
		if spec.Target == "" {
			spec.Target = ibstress.Model
		}
		if _, err := spec.Plan(); ibstress.ExitCode(nil, err) != 2 || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheManualsLoadIsTheExample(t *testing.T) {
	example, err := os.ReadFile("example_service_test.go")
	if shown := block(t, "go", 2); err != nil || !strings.Contains(string(example), shown) {
		t.Errorf("%v: the example lacks\n%s", err, shown)
	}
}

func TestALoadWithBranchesRunsOnOpenSM(t *testing.T) {
	labtest.Need(t)
	load := ibstress.Paced{Load: ensureService{ID: 7}, Rounds: 3, Timeout: 5 * time.Second}
	ops := lastLoad(ibstresstest.RunSpec(t, ibstress.Spec{Target: ibstress.Lab, Ports: 16, Loads: loads(load)})).Ops
	if ops[0].Expected != 16 || ops[0].Succeeded != 32 || ops[1].Succeeded != 16 {
		t.Errorf("%+v", ops)
	}
}

// prepared is a load that a function prepares.
type prepared func(ctx context.Context, s *ibstress.Session) (ibstress.Work, error)

func (prepared) Kind() ibstress.Kind { return ibstress.Kind{Name: "prepared"} }

func (f prepared) Prepare(ctx context.Context, s *ibstress.Session) (ibstress.Work, error) {
	return f(ctx, s)
}

// classPortInfo is an operation that always succeeds.
func classPortInfo(name string, then func(mad.Status, ibstress.Port) string) ibstress.Op {
	return ibstress.Op{Name: name, Method: ibstress.Get, Attribute: mad.AttrClassPortInfo, Then: then}
}

func TestALoadKeepsStateForEachPortWithoutAllocating(t *testing.T) {
	const ports, repeats = 64, 500
	var count alloctest.Count
	load := prepared(func(ctx context.Context, s *ibstress.Session) (ibstress.Work, error) {
		asked := make([]int, ports)
		ask := classPortInfo("ask", func(_ mad.Status, port ibstress.Port) string {
			asked[port.Index]++
			if asked[port.Index] == repeats {
				return ""
			}
			return "ask"
		})
		work, err := ibstress.EachPort(ctx, s, ask)
		stop := alloctest.Start()
		s.Finally(func(context.Context, bool) error {
			count = stop()
			return nil
		})
		return work, err
	})
	paced := ibstress.Paced{Load: load, Window: 16, Timeout: time.Minute}
	r := ibstresstest.RunSpec(t, ibstress.Spec{Target: ibstress.Model, Ports: ports, Loads: loads(paced)})
	if got := lastLoad(r).Ops[0].Succeeded; got != ports*repeats || count.All != count.InModel {
		t.Errorf("%d succeeded, with allocations: %+v", got, count)
	}
}

func TestAnUnknownNextOperationFailsItsPort(t *testing.T) {
	load := prepared(func(ctx context.Context, s *ibstress.Session) (ibstress.Work, error) {
		return ibstress.EachPort(ctx, s, classPortInfo("ask", func(mad.Status, ibstress.Port) string { return "aks" }))
	})
	r, err := ibstress.Spec{Target: ibstress.Model, Ports: 4, Loads: loads(load)}.Run(t.Context())
	if ibstress.ExitCode(r, err) != 1 || len(r.Ports.Failed) != 4 {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestWhatALoadLeavesForTheEndRunsAfterItsSetUpFails(t *testing.T) {
	var order []string
	load := prepared(func(_ context.Context, s *ibstress.Session) (ibstress.Work, error) {
		for _, name := range []string{"first", "second"} {
			s.Finally(func(_ context.Context, whole bool) error {
				if !whole {
					order = append(order, name)
				}
				return nil
			})
		}
		return ibstress.Work{}, os.ErrInvalid
	})
	_, err := ibstress.Spec{Target: ibstress.Model, Loads: loads(load)}.Run(t.Context())
	if got := strings.Join(order, " "); err == nil || got != "second first" {
		t.Errorf("%q, %v", got, err)
	}
}

func TestASpecOnAnOpenTargetTakesItsSettings(t *testing.T) {
	target, err := ibstress.Spec{Target: ibstress.Model, Ports: 8, Workers: 2}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer target.Close()
	r, err := target.RunSpec(t.Context(), ibstress.Spec{Loads: loads(ibstress.Rereg{})})
	if err != nil || r.Ports.Total != 8 || r.Settings["workers"] != "2" {
		t.Errorf("%+v, %v", r, err)
	}
	if _, err := target.RunSpec(t.Context(), ibstress.Spec{Ports: 9, Loads: loads(ibstress.Rereg{})}); err == nil {
		t.Error("an open target has grown")
	}
}

func TestACanaryWhoseSetUpFailsFailsNoPort(t *testing.T) {
	// The model answers no path query about the port, but its NodeRecord; only the canary resolves it.
	const silent = 0x0002c90300000011
	canary := ibstress.Paced{Load: ibstress.Path{}, Canary: true, Retries: new(0), Rounds: 1, QPS: 1e4}
	r, _ := ibstress.Spec{
		Target: ibstress.Model, Ports: 8, Faults: ibstress.Faults{Silent: []uint64{silent}},
		Loads: loads(ibstress.Query{Record: ibstress.ClassPortInfo}, canary),
	}.Run(t.Context())
	if r == nil || len(r.Ports.Failed) > 0 || len(r.Errors) != 1 || !strings.HasPrefix(r.Errors[0], "canary path: ") {
		t.Errorf("%+v", r)
	}
}
