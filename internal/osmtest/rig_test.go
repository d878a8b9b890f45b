package osmtest

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/inventory"
	"ibstress/internal/model"
	"ibstress/internal/sa"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/ring"
)

// A fault stands between a flow and the model, which serve asks. An empty reply is silence.
type fault func(request mad.Message, serve func(mad.Message) mad.Message) mad.Message

// wire is a transport to the model that answers within Send, so that no reply is ever late.
type wire struct {
	sa      *model.SA
	fault   fault
	replies [][]byte
}

func (*wire) Limits() engine.Limits { return engine.Limits{MaxWindow: 128, OpenWindow: 128} }
func (*wire) Reserve(int) error     { return nil }
func (*wire) Refresh()              {}

func (w *wire) serve(request mad.Message) mad.Message { return w.sa.Handle(request, 0, nil) }

func (w *wire) Send(out *ring.Outbox) (int, error) {
	for i := range out.Len {
		request, reply := slices.Clone(out.Frames[i].MAD[:]), mad.Message(nil)
		if w.fault == nil {
			reply = w.serve(request)
		} else {
			reply = w.fault(request, w.serve)
		}
		if len(reply) > 0 {
			w.replies = append(w.replies, reply)
		}
	}
	return out.Len, nil
}

func (w *wire) Receive(in *ring.Inbox) (bool, error) {
	in.Arrivals = in.Arrivals[:0]
	for ; len(w.replies) > 0 && len(in.Arrivals) < len(in.Frames); w.replies = w.replies[1:] {
		in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: w.replies[0]})
	}
	return len(w.replies) > 0, nil
}

func (w *wire) Wait(d time.Duration) error {
	if len(w.replies) == 0 {
		time.Sleep(d)
	}
	return nil
}

// rig is a model, and the settings of a flow on it.
type rig struct {
	*wire
	subnet Subnet
	Config
}

const testTag = 0x1234abcd

func newRig(flow Flow, c model.Config) *rig {
	c.MLIDs = cmp.Or(c.MLIDs, 1024) // some flows use them up
	m := model.New(c)
	guid, lid, smLID := m.Local()
	w, gid := &wire{sa: m}, mad.MakeGID(mad.DefaultPrefix, guid)
	e, err := engine.New(engine.Config{Transports: []engine.Transport{w}, Responder: mad.SA{Local: gid}, Patience: time.Second})
	if err != nil {
		panic(err)
	}
	return &rig{
		wire: w,
		subnet: Subnet{
			Client: &sa.Client{
				Engine:  e,
				Timeout: 2 * time.Millisecond, Retries: 1,
			},
			GID: gid, LID: lid, SMLID: smLID, RMPP: c.RMPP, Simulated: true, Fabric: target.OnModel(m).Fabric, Listen: func() (target.Conn, error) { return m.Listen(), nil },
		},
		Config: Config{
			Flow: flow, Tag: testTag, PKey: mad.DefaultPKey, Wait: 20 * time.Millisecond,
			Lease: 1, Paths: 100_000, MulticastMode: 3, StressMode: StressPortTable, Queries: 100,
		},
	}
}

func small(rmpp bool) model.Config { return model.Config{Ports: 6, MLIDs: 40, RMPP: rmpp} }

func (r *rig) run(t *testing.T) *Report {
	t.Helper()
	report, err := Run(t.Context(), r.subnet, r.Config)
	if err != nil {
		t.Fatalf("%v\n%s", err, text(report))
	}
	return report
}

// inventory takes one, and leaves the settings as they were.
func (r *rig) inventory(t *testing.T) *inventory.Inventory {
	t.Helper()
	c := r.Config
	c.Flow, c.Begin, c.End = Create, nil, nil
	report, err := Run(context.WithoutCancel(t.Context()), r.subnet, c)
	if err != nil || report.Inventory == nil {
		t.Fatalf("taking an inventory: %v\n%s", err, text(report))
	}
	return report.Inventory
}

// assertClean fails the test unless the model is as new.
func (r *rig) assertClean(t *testing.T) {
	t.Helper()
	if groups := r.sa.Groups(); len(groups) != 1 || groups[0].Members != 0 {
		t.Errorf("the groups are now %v", groups)
	}
	for _, attribute := range []mad.Attribute{mad.AttrService, mad.AttrInformInfoRecord} {
		var m ring.MAD
		if status := r.serve(mad.Request(&m, mad.Get, attribute, 0, 0)).Status(); status != mad.NoRecords {
			t.Errorf("a Get of attribute %#x gives %v", attribute, status)
		}
	}
}

func text(r *Report) string {
	var b strings.Builder
	for _, c := range r.Checks {
		b.WriteString(c.Text(false))
	}
	return b.String() + r.Summary()
}

func (c Check) id() string { return c.Flow + "/" + c.Name }

func named(r *Report, outcome Outcome) (ids []string) {
	for _, c := range r.Checks {
		if c.Outcome == outcome {
			ids = append(ids, c.id())
		}
	}
	return ids
}

func find(t *testing.T, r *Report, id string) Check {
	t.Helper()
	i := slices.IndexFunc(r.Checks, func(c Check) bool { return c.id() == id })
	if i < 0 {
		t.Fatalf("no check %s in\n%s", id, text(r))
	}
	return r.Checks[i]
}

// assertOutcomes fails the test unless all checks passed but those that may be skipped, which were.
func assertOutcomes(t *testing.T, r *Report, skipped ...string) {
	t.Helper()
	if !r.OK() || !slices.Equal(named(r, Skip), skipped) {
		t.Errorf("want no failure, and skips of just %q:\n%s", skipped, text(r))
	}
}

func assertProblem(t *testing.T, r *Report, id, want string) {
	t.Helper()
	if c := find(t, r, id); c.Outcome != Fail || !strings.Contains(strings.Join(c.Problems, "\n"), want) {
		t.Errorf("want %s to fail with %q:\n%s", id, want, c.Text(true))
	}
}
