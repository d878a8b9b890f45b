package guidlist

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// The files in testdata/fabric are all of one fabric: two switches and four hosts.
const hostBase = 0x7a11ce0000c00000

var hosts = []uint64{hostBase + 0x11, hostBase + 0x21, hostBase + 0x31, hostBase + 0x41}

// cablesOf spells each end of each cable.
func cablesOf(t *testing.T, text string) []string {
	t.Helper()
	nodes, _, err := ReadFabric("f", strings.NewReader(text))
	if err != nil {
		return []string{err.Error()}
	}
	var ends []string
	for _, n := range nodes {
		for _, p := range n.Ports {
			ends = append(ends, fmt.Sprintf("%s %s %#x %q [%d](%#x) %s[%d] %s", n.Kind, n.Name, n.GUID, n.Desc, p.Num, p.GUID, p.Peer, p.PeerPort, p.Link))
		}
	}
	slices.Sort(ends)
	return ends
}

func TestEveryFormOfOneFabric(t *testing.T) {
	const untyped = "does not tell switches from CAs; 2 GUIDs"
	whole := cablesOf(t, sample(t, "fabric/chassis.txt"))
	if len(whole) != 10 {
		t.Fatalf("the fabric has 5 cables: %q", whole)
	}
	for name, c := range map[string]struct {
		guids   []uint64
		cables  bool
		warning string
	}{
		"chassis.txt":                  {hosts, true, ""},
		"ibdiagnet-modular.txt":        {hosts, true, ""},
		"ibdiagnet2.db_csv":            {hosts, true, ""},
		"ibdiagnet2.net_dump":          {hosts, true, "does not tell switches from CAs"},
		"iblinkinfo-l.txt":             {hosts, true, untyped},
		"iblinkinfo.txt":               {hosts, true, ""},
		"ibnetdiscover-p-progress.txt": {hosts, true, "f:1: 6 lines of prompts, banners or progress"},
		"ibnetdiscover-p.txt":          {hosts, true, ""},
		"ibnetdiscover-progress.txt":   {hosts, true, "f:1: 6 lines"},
		"opensm-subnet.lst":            {hosts, true, ""},
		"osmtest.dat":                  {hosts, true, ""},
		"prompt-first.txt":             {hosts, true, "f:1: 1 line of"},
		"saquery-nr-lr.txt":            {hosts, true, "f:1: 1 line of"},
		"stderr-warning.txt":           {hosts, true, "f:1: 1 warning of the tool"},
		"terminal-log-no-tabs.txt":     {hosts, true, "f:1: 2 lines"},
		"switch-console.txt":           {hosts, true, "f:1: 2 lines"},
		"terminal-log.txt":             {hosts, true, "f:1: 3 lines"},
		"nodes-section.db_csv":         {hosts, false, ""},
		"nodes.csv":                    {hosts, false, "switches and routers are left out"},
		"ports.csv":                    {hosts, false, "switches and routers are left out"},
		"ibstatus.txt":                 {hosts[1:2], false, "Ethernet ports are left out"},
		"ibv_devinfo-v.txt":            {hosts[1:2], false, "Ethernet ports are left out"},
		"port-2-only.txt":              {[]uint64{hosts[0] + 1, hosts[1] + 1, hosts[2] + 1, hosts[3] + 1}, false, ""},
		"sharp.txt":                    {append([]uint64{0x7a11ce0000a00108, 0x7a11ce0000a00208}, hosts...), false, "2 SHARP aggregation nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			text := sample(t, "fabric/"+name)
			list, err := Read("f", strings.NewReader(text))
			if got := strings.Join(list.Warnings, "\n"); err != nil || !slices.Equal(slices.Sorted(slices.Values(list.GUIDs)), c.guids) ||
				len(list.Warnings) != min(len(c.warning), 1) || !strings.Contains(got, c.warning) {
				t.Errorf("got %#x, %q, %v", list.GUIDs, got, err)
			}
			if got := cablesOf(t, text); c.cables && !slices.Equal(got, whole) {
				t.Errorf("cables:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(whole, "\n"))
			}
			logged, err := Read("f", strings.NewReader("root@fir02:~# cat f\n"+text+"\nibwarn: [7] mad_rpc: failed\nroot@fir02:~# exit\n"))
			if err != nil || !slices.Equal(logged.GUIDs, list.GUIDs) {
				t.Errorf("between prompts: %#x, %v", logged.GUIDs, err)
			}
			if _, err := Read("f", strings.NewReader(text+"\n0x7a11ce0000c00051 lost\n")); err == nil {
				t.Error("a line of another form was taken")
			}
		})
	}
}

func TestSpeeds(t *testing.T) {
	for name, change := range map[string][2]string{
		"chassis.txt":         {"4xSDR", "2xNDR"},
		"ibnetdiscover-p.txt": {"4x SDR", "2x NDR"},
		"iblinkinfo.txt":      {"4X           2.5", "2X        106.25"},
		"iblinkinfo-l.txt":    {"4X           2.5", "2X        106.25"},
		"opensm-subnet.lst":   {"PHY=4x LOG=ACT SPD=2.5", "PHY=2x LOG=ACT SPD=100"},
		"ibdiagnet2.net_dump": {"4x  : 2.5", "2x  : 100"},
		"ibdiagnet2.db_csv":   {",2,1\n", ",16,2048\n"},
	} {
		for _, end := range cablesOf(t, strings.ReplaceAll(sample(t, "fabric/"+name), change[0], change[1])) {
			if !strings.HasSuffix(end, " 2xNDR") {
				t.Errorf("%s: %s", name, end)
			}
		}
	}
}

func TestPromptsAndBanners(t *testing.T) {
	for _, text := range []string{
		"$ ibstat -p", "$", "[admin@fir02 ~]$ ", "[root@fir02 tmp]# ibstat -p", "admin@fir02:~/a$ ls", "fir02:~ # ibstat -p", "bash-5.1$ ibaddr -G @N",
		"(venv) admin@fir02:~$ x", "admin@mac ~ % ssh fir02", "sw01 [standalone: master] # show", "\x1b[?2004h\x1b]0;a@b: ~\a\x1b[01;32ma@b\x1b[00m:~$ ls",
		"Script started on 2026-03-02 09:00:00+00:00", "Last login: Mon Mar  2 from fe80::1:2:3:4", "[sudo] password for admin:", "logout", "admin@fir02's password:", "Connection to fir02 closed.",
	} {
		check(t, fill("@1\n"+text+"\n@2\n"), ports(1, 2), "f:2: 1 line of prompts")
	}
	check(t, "Welcome to fir02\n\n * Documentation: none\n"+sample(t, "ibstat.txt"), ports(0x11), "f:1: 2 lines of prompts, banners")
	// What only looks like a prompt keeps its GUIDs.
	check(t, "b8599f0300c00010# gpu01\nfe80::2:c903:0:1 # a\ndb01# b\n", []uint64{0xb8599f0300c00010, 0x0002c90300000001, 0xdb01})
	check(t, fill("Note,Port GUID\n\"run\n$ ibstat -p\",@1\n\"b\",@2\n"), ports(1, 2))
}

func TestPartsOfForms(t *testing.T) {
	grep := func(name, word string) string {
		return strings.Join(slices.DeleteFunc(strings.SplitAfter(sample(t, "fabric/"+name), "\n"), func(s string) bool { return !strings.Contains(s, word) }), "")
	}
	check(t, grep("iblinkinfo.txt", "0x7a"), []uint64{hosts[3], hosts[2], hosts[0], hosts[1]}, "cables lead to 2 nodes")
	check(t, grep("iblinkinfo-l.txt", "fir03"), hosts[2:3], "does not tell switches from CAs")
	check(t, fill("Name,Type,Port GUID\na,HCA,@1\nb,Switch,@N\nc,2,@2\n"), ports(1, 2), "f:3: switches and routers are left out")
	check(t, fill("port_guid;node_type\n@1;1.0\n@N;2,0\n@2;\n"), ports(1, 2), "f:3: switches and routers are left out")
	check(t, fill("START_NODES\nNumPorts,NodeType,NodeGUID,PortGUID\n2,1,@N,@1\nEND_NODES\n"), ports(1), "only one port of a CA")
	check(t, "MCMemberRecord member dump:\n\t\tMGID....ff12:401b:ffff::ffff:ffff\n\t\tPortGid....fe80::2:c903:0:1\n", ports(1), "switches from CAs")
	check(t, fill("Errors for \"a\"\n GUID @1 port 1: [x == 1]\nErrors for @N \"s\"\n GUID @N port ALL: [x == 1]\n GUID @N port 9: [x == 1]\n"), ports(1), "1 GUIDs with several")
	for text, want := range map[string]string{
		"hca_id:\tmlx5_0\n\tnode_guid:\t0002:c903:0000:0000\n\t\tport:\t1\n":         "ibv_devinfo with -v",
		"    device   \t   node GUID\n    ------\t---\n    mlx5_0\t0002c90300000000": "node GUIDs but no column of port GUIDs",
		"dump_ucast_routes: Switch @N\n":                                             "names no CA",
		"$ @1\n":                                                                     `f:1: "$" is not a GUID`,
		grep("iblinkinfo.txt", "leaf-a:") + grep("iblinkinfo.txt", "   2    3["):     "GUIDs of switches only",
	} {
		if list, err := Read("f", strings.NewReader(fill(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %#x, %v; want %q", text, list.GUIDs, err, want)
		}
	}
	linkInfo := sample(t, "fabric/iblinkinfo.txt")
	for text, want := range map[string]string{
		sample(t, "fabric/nodes.csv"):                       "f: the file names no cables",
		linkInfo[:strings.LastIndex(linkInfo, "CA: fir02")]: "f:18: the file does not name both ends of the cable from LID 2 to LID 4",
		fill("@1:1 @N:1\n@2:1 @N:1\n"):                      "f:2: port 1 of 0x0002c90300000000 has another cable on line 1",
	} {
		if got := cablesOf(t, text); !strings.HasPrefix(got[0], want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSlurmsTopologyIsRefusedByName(t *testing.T) {
	const text = "# the cluster\nSwitchName=edge1 Nodes=box[1-4]\nSwitchName=top Switches=edge[1-2]\n"
	_, errList := Read("f", strings.NewReader(text))
	_, _, errFabric := ReadFabric("f", strings.NewReader(text))
	for _, err := range []error{errList, errFabric} {
		if err == nil || !strings.Contains(err.Error(), "f:2: this is Slurm's topology.conf") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAListKeepsItsHostsDescriptions(t *testing.T) {
	for _, name := range []string{"switch-console.txt", "iblinkinfo.txt", "ibnetdiscover-p.txt", "ibdiagnet2.db_csv"} {
		list, err := Read("f", strings.NewReader(sample(t, "fabric/"+name)))
		if err != nil || len(list.Names) != len(hosts) || list.Names[hosts[2]] != "fir03 mlx5_0" {
			t.Errorf("%s: %v, %v", name, list.Names, err)
		}
	}
}
