package guest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/human"
	"ibstress/internal/kerneltest/channel"
	"ibstress/internal/lab"
	"ibstress/mad"
	"ibstress/results"
)

// TestLinuxHost has the guest be a host of a lab, on its virtual adapter.
func TestLinuxHost(t *testing.T) {
	onLab := func(name string, l channel.Lab, tests ...labTest) {
		t.Run(name, func(t *testing.T) {
			a := plugIn(t, l)
			for _, test := range tests {
				t.Run(test.name, func(t *testing.T) { test.run(t, a) })
			}
		})
	}
	onLab("large", channel.Lab{Ports: 1024},
		labTest{"main job", testMainJob}, labTest{"node table", testNodeTable})
	onLab("small", channel.Lab{Ports: 8, Partitions: tenant},
		labTest{"Debian's tools", testDebiansTools}, labTest{"doctor", testDoctor}, labTest{"dry run", testDryRun},
		labTest{"partition", testPartition}, labTest{"guards", testGuards}, labTest{"silence", testSilence},
		labTest{"kill", testKill}, labTest{"other state", testOtherState}, labTest{"live host", testLiveHost},
		labTest{"canary", testCanary}, labTest{"handover", testHandover})
	onLab("closed", channel.Lab{Ports: 8, Partitions: limitedDefault, SMOptions: []string{"m_key=0x1234", "m_key_protection_level=2"}},
		labTest{"limited member", testLimitedMember})
	t.Run("IPoIB", testIPoIB)
}

type labTest struct {
	name string
	run  func(*testing.T, *adapter)
}

const (
	// tenant has the second to the fourth host in a partition.
	tenant = "Default=0x7fff, ipoib : ALL=full ;\n" +
		"blue=0x0042, ipoib : 0x0002c90300000011=full, 0x0002c90300000021=full, 0x0002c90300000031=full ;\n"
	limitedDefault = "Default=0x7fff, ipoib : ALL=limited, SELF=full ;\n"
)

// command prepares a run of ibstress that finds its port by itself.
func command(t *testing.T, format string, args ...any) *process {
	return ibstress(t, strings.Fields(fmt.Sprintf(format, args...))...)
}

// count counts the packets that the port sends and that match, until the test ends.
func (a *adapter) count(t *testing.T, matches func(*channel.Packet) bool) *atomic.Int64 {
	var n atomic.Int64
	a.use(t, cable{tap: func(p *channel.Packet) bool {
		if matches(p) {
			n.Add(1)
		}
		return false
	}})
	return &n
}

func anyPacket(*channel.Packet) bool { return true }

func isMembership(p *channel.Packet, method mad.Method) bool {
	m := mad.Message(p.MAD[:])
	return p.QP == 1 && m.Attribute() == mad.AttrMCMember && m.Method() == method
}

// members returns how many ports OpenSM has in the groups whose MGIDs begin with a text. It asks on the SM's host.
func (a *adapter) members(mgid string) int {
	return len(regexp.MustCompile(`MGID\.+`+mgid).FindAllString(a.runOutside("saquery", "-t", "60000", "--smkey", "1", "MCMR"), -1))
}

const temporaryGroups = "ff12:1b57:"

func testMainJob(t *testing.T, a *adapter) {
	list := command(t, "guids").wantExit(t, 0).stdout.String()
	if list != listOf(a.guids) {
		t.Fatalf("of %d ports, guids printed\n%.500s", len(a.guids), list)
	}
	var hasLeft bool
	var verified atomic.Int64
	sent := a.count(t, func(p *channel.Packet) bool {
		hasLeft = hasLeft || isMembership(p, mad.Delete)
		if hasLeft && isMembership(p, mad.Get) && verified.Load() == 0 { // the round is over
			verified.Store(int64(a.members(temporaryGroups)))
		}
		return true
	})
	r := command(t, "mcm-rereg -F %s --json -", guidFile(t, a.guids)).wantExit(t, 0).wantSaid(t, "--private").result(t)
	if q := r.Requests; q.Sent != sent.Load() || q.Answered != q.Sent || q.Sent < 5*1024 || r.Ports.Total != 1024 {
		t.Errorf("the port sent %d packets, and the result has %+v", sent.Load(), q)
	}
	if left, ipoib := a.members(temporaryGroups), a.members("ff12:401b:"); verified.Load() != 1024 || left != 0 || ipoib > 1 {
		t.Errorf("OpenSM had %d members after the round, and has %d now; IPoIB has %d records", verified.Load(), left, ipoib)
	}
}

func testNodeTable(t *testing.T, a *adapter) {
	nodes := int64(strings.Count(a.runOutside("saquery", "-t", "60000", "NR"), "NodeRecord dump"))
	sent := a.count(t, anyPacket)
	r := command(t, "query --table --duration 20ms --window 1 --json -").wantExit(t, 0).result(t)
	totals, err := r.Totals()
	check(t, err)
	if acks := sent.Load() - r.Requests.Sent; nodes <= 1024 || totals.Succeeded == 0 || totals.Records != totals.Succeeded*nodes || acks < 2*totals.Succeeded {
		t.Errorf("%d tables of %d nodes gave %d records, with %d acknowledgements", totals.Succeeded, nodes, totals.Records, acks)
	}
}

func testDebiansTools(t *testing.T, a *adapter) {
	for line, want := range map[string]string{"ibstat lab0 1": "State: Active", "saquery -C lab0 NR": human.GUID(a.guids[7])} {
		if out, err := exec.Command("sh", "-c", line).CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v\n%s", line, err, out)
		}
	}
}

func testDoctor(t *testing.T, a *adapter) {
	const delay = 5 * time.Millisecond
	var smps atomic.Int64
	a.use(t, cable{delay: delay, tap: func(p *channel.Packet) bool {
		if p.QP == 0 && mad.Message(p.MAD[:]).Method() == mad.Get {
			smps.Add(1)
		}
		return false
	}})
	p := command(t, "doctor --json -")
	r := wantChecks(t, p, 0, "")
	if took := time.Duration(r.SMPLatencyNS); took < delay || took > delay+time.Millisecond || smps.Load() != 9 {
		t.Errorf("%d SMPs took %v each", smps.Load(), took)
	}
	p.wantSaid(t, "--smp-latency ")

	smps.Store(0)
	a.use(t, cable{tap: func(p *channel.Packet) bool { return p.QP == 0 && smps.Add(1) > 0 }})
	if wantChecks(t, command(t, "doctor --json -"), 0, "smp=skip"); smps.Load() != 1 {
		t.Errorf("%d SMPs were sent to a node that answers none", smps.Load())
	}
}

func testDryRun(t *testing.T, a *adapter) {
	sent := a.count(t, anyPacket)
	p := command(t, "mcm-rereg -F %s --dry-run", guidFile(t, a.guids)).wantExit(t, 0)
	p.wantSaid(t, "lab0 port 1, "+human.GUID(a.guids[1]), "at LID 1;", "8 ports", "temporary group")
	for load, asksForPorts := range map[string]bool{"path": true, "mcm-join": false} {
		if said := command(t, "%s --dry-run", load).wantExit(t, 0).stdout.String(); strings.Contains(said, "all nodes") != asksForPorts {
			t.Error(said)
		}
	}
	command(t, "osmtest --dry-run").wantExit(t, 0).wantSaid(t, "would make changes", "one request at a time")
	command(t, "capacity path --dry-run").wantExit(t, 0).wantSaid(t, "would only read", "at LID 1;")
	if sent.Load() != 0 {
		t.Errorf("it sent %d packets", sent.Load())
	}
}

func testPartition(t *testing.T, a *adapter) {
	inBlue := a.count(t, func(p *channel.Packet) bool {
		m := mad.Message(p.MAD[:])
		if p.PKeyIndex != 0 {
			t.Errorf("a request has P_Key index %d, which is not the default partition's", p.PKeyIndex)
		}
		return m.Attribute() == mad.AttrPath && mad.ParsePath(m.Data()).PKey == 0x8042
	})
	command(t, "path --pkey 0x42 --rounds 1 -F %s", guidFile(t, a.guids[1:4])).wantExit(t, 0)
	r := command(t, "mcm-rereg --pkey 0x42 --json - -F %s", guidFile(t, a.guids[1:5])).wantExit(t, 1).result(t)
	if failed := r.Ports.Failed; len(failed) != 1 || failed[0].GUID != human.GUID(a.guids[4]) || inBlue.Load() < 6 {
		t.Errorf("%d paths were asked for in the partition; of three members and one other, these failed: %v", inBlue.Load(), failed)
	}
	command(t, "path --pkey 0x43").wantExit(t, 3).wantSaid(t, "lacks P_Key 0x0043; it has 0xffff, 0x8042")
}

func testGuards(t *testing.T, a *adapter) {
	sent, guids := a.count(t, anyPacket), guidFile(t, a.guids)
	for _, action := range []string{"-j", "-l"} {
		command(t, "mcm-rereg -F %s %s", guids, action).wantExit(t, 2).wantSaid(t, "IPoIB", "--force")
	}
	command(t, "mcm-churn -F %s --groups 257", guids).wantExit(t, 2).wantSaid(t, "256", "--force")
	if sent.Load() != 0 {
		t.Errorf("refused runs sent %d packets", sent.Load())
	}
}

// removeGroups runs the command that a run has printed for that.
func removeGroups(t *testing.T, a *adapter, p *process) {
	a.use(t, cable{})
	before := a.members(temporaryGroups)
	line := regexp.MustCompile(`ibstress mcm-remove .*`).FindString(p.stderr.String())
	shell(t, line)
	if after := a.members(temporaryGroups); before == 0 || after != 0 {
		t.Errorf("of %d members, %q left %d", before, line, after)
	}
}

func testSilence(t *testing.T, a *adapter) {
	const answered = 50
	var sent atomic.Int64
	a.use(t, cable{tap: func(*channel.Packet) bool { return sent.Add(1) > answered }})
	p := command(t, "mcm-rereg -F %s --duration 1h --json -", guidFile(t, a.guids))
	if r := p.wantExit(t, 3).wantSaid(t, "no answer for 30s").result(t); !r.Partial || r.Requests.Answered != answered {
		t.Errorf("partial %v, %+v", r.Partial, r.Requests)
	}
	command(t, "path").wantExit(t, 3).wantSaid(t, "is silent")
	removeGroups(t, a, p)
}

func testKill(t *testing.T, a *adapter) {
	sent := a.count(t, anyPacket)
	p := command(t, "mcm-rereg -F %s --duration 1h", guidFile(t, a.guids))
	check(t, p.Start())
	await(t, "the load", func() bool { return sent.Load() > 50 })
	check(t, p.Process.Kill())
	removeGroups(t, a, p.wantExit(t, -1))
}

func testOtherState(t *testing.T, a *adapter) {
	sent, guids := a.count(t, anyPacket), guidFile(t, a.guids)
	for _, load := range []string{"alias-guid", "subscribe"} {
		command(t, "%s -F %s", load, guids).wantExit(t, 2).wantSaid(t, "--force")
	}
	if sent.Load() != 0 {
		t.Errorf("refused runs sent %d packets", sent.Load())
	}
	for _, load := range []string{"service", "alias-guid --force", "subscribe --force"} {
		r := command(t, "%s -F %s --json -", load, guids).wantExit(t, 0).result(t)
		totals, err := r.Totals()
		check(t, err)
		if totals.Operations() < int64(6*len(a.guids)) {
			t.Errorf("%s: %d operations", load, totals.Operations())
		}
	}
	for _, record := range []string{"SR", "IIR"} {
		if left := a.runOutside("saquery", "-t", "60000", "--smkey", "1", record); strings.Contains(left, "Record dump") {
			t.Errorf("they have left\n%s", left)
		}
	}
}

func testLiveHost(t *testing.T, a *adapter) {
	const allHosts = "ff12:401b:ffff::1\n"
	ip(t, "address add 10.0.0.1/24 dev ib0\nlink set ib0 up\n")
	t.Cleanup(func() { ip(t, "link set ib0 down\n") })
	await(t, "IPoIB's joins", func() bool { return a.members(allHosts) == 1 })

	said := a.runOutside("ibstress", "mcm-rereg", "-t", "60000")
	for _, want := range []string{"1 port failed", "a live host owns this membership", human.GUID(a.guids[1]), "exit status 1"} {
		if !strings.Contains(said, want) {
			t.Errorf("on the SM's host, mcm-rereg did not say %q:\n%s", want, said)
		}
	}

	// From its own port the SA would take a leave, so there only the guard protects it.
	touched := a.count(t, func(p *channel.Packet) bool {
		return isMembership(p, mad.Delete) && mad.MemberMGIDOf(p.MAD[mad.HeaderSize:]).IsIPoIB()
	})
	if command(t, "mcm-rereg").wantExit(t, 0); touched.Load() != 0 {
		t.Errorf("%d leaves were for IPoIB's groups", touched.Load())
	}
	command(t, "mcm-rereg --force -l -g %s -F %s", allHosts, guidFile(t, a.guids[1:2])).wantExit(t, 0)
	if a.members(allHosts) != 0 {
		t.Error("its own port could not end the membership")
	}
}

// The guest's clock counts instructions, so these times do not depend on the host.
func testCanary(t *testing.T, a *adapter) {
	profile := filepath.Join(t.TempDir(), "p.toml")
	check(t, os.WriteFile(profile, []byte("[[phase]]\n[[phase.load]]\nkind = 'mcm-join'\nqps = 10\nduration = '1s'\n"+
		"[[phase.load]]\nkind = 'path'\ncanary = true\ntimeout = '20s'\n"), 0o600))
	paths := 0
	a.use(t, cable{tap: func(p *channel.Packet) bool {
		m := mad.Message(p.MAD[:])
		path := mad.ParsePath(m.Data())
		if m.Attribute() != mad.AttrPath || path.SGID.GUID() != a.guids[3] || path.DGID.GUID() != a.guids[4] {
			return false
		}
		paths++
		return paths == 1
	}})
	r := command(t, "run %s -F %s --json -", profile, guidFile(t, a.guids)).wantExit(t, 0).result(t)
	measured := r.Phases[slices.IndexFunc(r.Phases, func(p results.Phase) bool { return p.Measured })]
	if took := time.Duration(measured.DurationNS); measured.Loads[1].Ops[0].Requests.TimedOut != 1 || took > 2*time.Second {
		t.Errorf("the phase took %v: %+v", took, measured.Loads[1].Ops[0].Requests)
	}
}

func testHandover(t *testing.T, a *adapter) {
	var sent, toNewSM atomic.Int64
	var newLID uint16
	a.use(t, cable{tap: func(p *channel.Packet) bool {
		if sent.Add(1) == 50 {
			events := a.do(lab.Handover)
			if i := slices.IndexFunc(events, func(e fabric.Event) bool { return e.Kind == fabric.SMChange }); i >= 0 {
				newLID = events[i].Port.SMLID
			}
			a.raise(events...)
		}
		if p.LID == newLID {
			toNewSM.Add(1)
		}
		return false
	}})
	r := command(t, "path --rounds 4 --window 8 --json -").wantExit(t, 0).result(t)
	if r.Requests.TimedOut == 0 || toNewSM.Load() < 100 {
		t.Errorf("%d of %d packets went to the new SM: %+v", toNewSM.Load(), sent.Load(), r.Requests)
	}
}

func testLimitedMember(t *testing.T, a *adapter) {
	const warning = "limited member of the default partition"
	if list := command(t, "guids").wantExit(t, 0).wantSaid(t, warning).stdout.String(); list != listOf(a.guids[:2]) {
		t.Errorf("it sees\n%s", list)
	}
	smps := a.count(t, func(p *channel.Packet) bool { return p.QP == 0 })
	p := command(t, "doctor --json -")
	if wantChecks(t, p, 0, "smp=skip"); smps.Load() != 0 {
		t.Errorf("%d SMPs were sent to nodes with an M_Key", smps.Load())
	}
	p.wantSaid(t, warning, "an M_Key protects the nodes")
}
