package mad

import (
	"encoding/hex"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ibstress/internal/need"
	"ibstress/ring"
)

func numbers[T Method | Status | Attribute | Mask | int](values ...T) string {
	var words []string
	for _, v := range values {
		words = append(words, fmt.Sprintf("%x", uint64(v)))
	}
	return strings.Join(words, " ")
}

func record(size int, put func([]byte)) string {
	b := make([]byte, (size+7)&^7)
	put(b)
	return hex.EncodeToString(b)
}

func TestWireBytesMatchTheCHeaders(t *testing.T) {
	program := filepath.Join(t.TempDir(), "wire")
	if out, err := exec.Command(need.Program(t, "cc"), "-I/usr/include/infiniband", "-o", program, "testdata/wire.c").CombinedOutput(); err != nil {
		if strings.Contains(string(out), "No such file") {
			need.Skip(t, "libibumad-dev or libopensm-dev is not installed")
		}
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := exec.Command(program).Output()
	if err != nil {
		t.Fatal(err)
	}
	theirs := map[string]string{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		theirs[name] = value
	}

	member := Member{
		MGID: Broadcast, PortGID: MakeGID(DefaultPrefix, 0x0002c90300000011), QKey: IPoIBQKey, MLID: 0xc001, TClass: 7, PKey: 0x8001,
		MTU: Exactly | 4, Rate: LessThan | 3, Life: Best | 18, SL: 5, FlowLabel: 0xabcde, HopLimit: 9, Scope: 2, JoinState: 9, Proxy: true,
	}
	create := Request(new(ring.MAD), Set, AttrMCMember, CreateMask, 0x0102030405060708)
	create.SetTID(0x01020304)
	create.SetStatus(TooFewComponents)
	create.SetRecordSize(MemberSize)
	member.Put(create.Data())
	path := Path{
		DGID: MakeGID(DefaultPrefix, 1), SGID: MakeGID(DefaultPrefix, 2), DLID: 0x102, SLID: 0x304, PKey: 0x8001,
		Reversible: true, NumbPath: 127, ServiceID: 0x01061234, TClass: 7, QoSClass: 0xabc, SL: 5, MTU: 0x84, Rate: 0x83, Life: 0x92,
	}
	node := Node{LID: 0x102, Type: NodeSwitch, Ports: 36, Port: 7, NodeGUID: 0x1122334455667788, PortGUID: 0x99aabbccddeeff00}
	for name, ours := range map[string]string{
		"methods": numbers(Get, Set, Report, GetTable, GetMulti, Delete, Set.Reply(), GetTable.Reply(), Delete.Reply()),
		"statuses": numbers(Busy, Redirect, BadVersion, BadMethod, Unsupported, BadField,
			NoResources, Invalid, NoRecords, TooManyRecords, BadGID, TooFewComponents, Denied),
		"attributes": numbers(AttrClassPortInfo, AttrNotice, AttrInformInfo, AttrNode, AttrPortInfo, AttrSLToVL, AttrSwitchInfo, AttrLFT, AttrMFT,
			AttrSMInfo, AttrLink, AttrGUIDInfo, AttrService, AttrPKeyTable, AttrPath, AttrVLArb, AttrMCMember, AttrMultiPath, AttrInformInfoRecord),
		"states":      numbers(FullMember, NonMember, SendOnlyNonMember, SendOnlyFullMember),
		"selectors":   numbers(MemberMTUSelector | MemberRateSelector | MemberLifeSelector),
		"selected":    numbers(MemberMTU | MemberRate | MemberLife),
		"path-gids":   numbers(PathSGID | PathDGID | PathNumbPath),
		"path-lids":   numbers(PathSLID | PathDLID | PathPKey),
		"path-source": numbers(PathSLID | PathSGID | PathReversible),
		"path-qos":    numbers(PathServiceID | PathQoSClass | PathTClass),
		"node-type":   numbers(ByLID | NodeByType),
		"node-guid":   numbers(NodeByPortGUID),
		"port":        numbers(ByLID | PortByNumber),
		"link":        numbers(ByLID | LinkByFromPort),
		"create":      hex.EncodeToString(create),
		"path":        record(PathSize, path.Put),
		"node":        record(NodeSize, node.Put),
	} {
		if ours != theirs[name] {
			t.Errorf("%s:\nGo %s\nC  %s", name, ours, theirs[name])
		}
	}
	read := func(name string) []byte {
		b, err := hex.DecodeString(theirs[name])
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	if ParseMember(Message(read("create")).Record(0)) != member || ParsePath(read("path")) != path || ParseNode(read("node")) != node ||
		LinearTopOf(read("switch")) != 0x1234 || len(read("switch")) != SwitchInfoSize {
		t.Error("a record made in C reads differently in Go")
	}
}

// FuzzReply reads any bytes as a reply. What was read must survive writing and reading again.
func FuzzReply(f *testing.F) {
	for _, size := range []int{0, LinkSize, MemberSize, NodeSize, 0x7fff8} {
		m := Request(new(ring.MAD), GetTable.Reply(), AttrNode, ByLID, 1)
		copy(m.Data(), strings.Repeat("\xa5\x5a\xff", 70))
		m.SetRecordSize(size)
		f.Add([]byte(m))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		if !Holds(reply, 0) {
			return
		}
		m, total := Message(reply), 0
		for i := range m.Records() {
			total += len(m.Record(i))
		}
		if rest := len(m.Data()) - total; rest < 0 || m.RecordSize() > 0 && rest >= m.RecordSize() || m.Status().Name() == "" {
			t.Errorf("%d bytes in records of %d, and %d left; status %v", total, m.RecordSize(), rest, m.Status())
		}
		roundTrip(t, m, MemberSize, ParseMember, (*Member).Put)
		roundTrip(t, m, PathSize, ParsePath, (*Path).Put)
		roundTrip(t, m, NodeSize, ParseNode, (*Node).Put)
		roundTrip(t, m, ServiceSize, ParseService, (*Service).Put)
	})
}

func roundTrip[T comparable](t *testing.T, m Message, size int, parse func([]byte) T, put func(*T, []byte)) {
	if !Holds(m, size) {
		return
	}
	first, again := parse(m.Data()[:size:size]), make([]byte, size)
	if put(&first, again); parse(again) != first {
		t.Errorf("%+v became %+v", first, parse(again))
	}
}

func TestParseGID(t *testing.T) {
	if g, err := ParseGID("FF12:401B:FFFF::FFFF:FFFF"); err != nil || g != Broadcast || !g.IsIPoIB() || g.String() != "ff12:401b:ffff::ffff:ffff" {
		t.Errorf("got %v, %v", g, err)
	}
	for _, bad := range []string{"", "10.0.0.1", "ff12::1%eth0", "0xff12401bffff0000"} {
		if g, err := ParseGID(bad); err == nil {
			t.Errorf("%q was read as %v", bad, g)
		}
	}
}

func TestIPoIBIsLinuxs(t *testing.T) {
	const guid = 0x0002c90300abcdef
	got := fmt.Sprint(BroadcastOf(DefaultPKey), IPv4Group(0x8001, 1), AllNodes(DefaultPKey), SolicitedNode(DefaultPKey, guid))
	if want := "ff12:401b:ffff::ffff:ffff ff12:401b:8001::1 ff12:601b:ffff::1 ff12:601b:ffff::1:ffab:cdef"; got != want {
		t.Errorf("the groups are %s", got)
	}
	if masks := numbers(BroadcastJoinMask, IPoIBJoinMask, IPoIBPathMask, RDMACMPathMask|PathQoSClass); masks != "10083 173f7 340c 780f" {
		t.Errorf("the masks are %s", masks)
	}
}
