package guest

import (
	"path/filepath"
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/osmtest"
	"ibstress/internal/sa"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

// reporter is a kernel listener. When it waits, the model's Reports are first
// sent to it through the kernel, which must match its answers to them.
type reporter struct {
	*umadio.Listener
	t     *testing.T
	model target.Conn
	file  *umadio.File
	agent umadio.AgentID
	route umadio.Route
	sent  *int
}

func (r *reporter) Wait(d time.Duration) error {
	in := ring.NewInbox(8)
	_, err := r.model.Receive(in)
	check(r.t, err)
	for _, a := range in.Arrivals {
		check(r.t, r.file.Write(umadio.Message{Agent: r.agent, Route: r.route, Timeout: 30 * time.Second, MAD: a.MAD}))
		*r.sent++
	}
	return r.Listener.Wait(d)
}

// The flows run in this process, as the model's client: the Soft-RoCE port has no LID that an SA could know.
func TestOsmtestFlows(t *testing.T) {
	server, p := serve(t, 8, habits{}), port(t)
	transport, err := umadio.NewTransport(p, loopback(p))
	check(t, err)
	defer transport.Close()
	file, reports := open(t), 0
	agent, err := file.Register(umadio.Agent{Class: mad.ClassSA, ClassVersion: mad.ClassVersion})
	check(t, err)

	guid, lid, smLID := server.Local()
	gid := mad.MakeGID(mad.DefaultPrefix, guid)
	e, err := engine.New(engine.Config{Transports: []engine.Transport{transport}, Responder: mad.SA{Local: gid}})
	check(t, err)
	report, err := osmtest.Run(t.Context(), osmtest.Subnet{
		Client: &sa.Client{
			Engine:  e,
			Timeout: 4 * time.Second, Retries: 5,
		},
		GID: gid, LID: lid, SMLID: smLID, RMPP: true, Fabric: target.OnModel(server.SA).Fabric,
		Listen: func() (target.Conn, error) {
			l, err := umadio.NewListener(p, loopback(p))
			return &reporter{Listener: l, t: t, model: server.Listen(), file: file, agent: agent, route: loopback(p), sent: &reports}, err
		},
	}, osmtest.Config{
		Flow: osmtest.All, Tag: 0x1234abcd, PKey: mad.DefaultPKey, Wait: time.Minute,
		Lease: 1, Paths: 100, MulticastMode: 1,
	})
	check(t, err)
	for _, c := range report.Checks {
		if c.Outcome != osmtest.Pass {
			t.Error(c.Text(true))
		}
	}
	for range reports {
		if m := read(t, file); m.Expired || mad.Message(m.MAD).Method() != mad.Report.Reply() {
			t.Errorf("a Report was not acknowledged: %+v", m)
		}
	}
	if server.stop(); server.tables < 20 || reports != 5 {
		t.Errorf("%d tables came in segments, and %d Reports were sent", server.tables, reports)
	}
}

func TestOsmtestCommand(t *testing.T) {
	serve(t, 20, habits{})
	file, guid := filepath.Join(t.TempDir(), "osmtest.dat"), human.GUID(port(t).GUID())
	toSA(t, "osmtest", "-fc", "-d4", "-t", "20000", "-i", file, "-g", guid).wantExit(t, 0)
	inv, err := inventory.Load(file)
	check(t, err)
	if nodes, paths := len(inv.Records[inventory.Node]), len(inv.Records[inventory.Path]); nodes != 21 || paths != 21*21 {
		t.Errorf("%d nodes and %d paths", nodes, paths)
	}
	ibstress(t, "osmtest", "-p").wantExit(t, 0).wantSaid(t, guid, "rxe0 port 1")

	r := load(t, "osmtest", "-ff", "-s2", "--queries", "3").wantExit(t, 0).wantSaid(t, "plan: a round of the stress load is 3 queries").result(t)
	if totals, err := r.Totals(); err != nil || totals.Records != 21+21*21+20+65 { // nodes, paths, and the ports of the hosts and the switch
		t.Errorf("%d records: %v", totals.Records, err)
	}

	_, err = open(t).Register(umadio.Agent{Class: mad.ClassSA, ClassVersion: mad.ClassVersion, Methods: umadio.MethodSet(byte(mad.Report))})
	check(t, err)
	toSA(t, "osmtest", "-fe", "-t", "20000", "-g", guid).wantExit(t, 0).wantSaid(t, "skip", "cannot receive Reports", "--clean 0x", " -g "+guid)
}
