package lab

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ibstress/internal/topology"
)

func sample(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func TestFatTreeIsSound(t *testing.T) {
	for hosts, switches := range map[int]int{1: 1, 200: 1, 201: 4, 4096: 23, MaxPorts: 202} {
		f := fatTree(hosts)
		// This checks the cables, the GUIDs, the number of LIDs and the reach of OpenSM.
		if err := f.settle(); err != nil || f.warnings != nil {
			t.Errorf("%d hosts: %v, %q", hosts, err, f.warnings)
		}
		if s := f.size(); s.caPorts != hosts || s.switches != switches || s.lids != hosts+switches {
			t.Errorf("%d hosts: %+v", hosts, s)
		}
		if i := slices.IndexFunc(f.nodes, func(n *topology.Node) bool { return n.NumPorts > topology.MaxNodePorts }); i >= 0 {
			t.Errorf("%d hosts: %s has %d ports", hosts, f.nodes[i].Name, f.nodes[i].NumPorts)
		}
	}
}

func TestTopologySavedOnWindows(t *testing.T) {
	text := sample(t, "mixed.txt")
	want, err := parseTopology("net", strings.NewReader(text))
	if err != nil || !slices.EqualFunc(want.warnings, []string{"1 from 2xHDR to 4xSDR, 1 from 4xNDR to 4xSDR;", "changes 1 of the file's port GUIDs"}, strings.Contains) {
		t.Fatalf("%+v, %v", want, err)
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for name, saved := range map[string]string{"CRLF": crlf, "BOM": "\ufeff" + crlf, "UTF-16": wide} {
		if got, err := parseTopology("net", strings.NewReader(saved)); err != nil || !bytes.Equal(got.netFile(), want.netFile()) {
			t.Errorf("%s gives another fabric (%v)", name, err)
		}
	}
}

func TestBadConfig(t *testing.T) {
	check := func(c Config, want string) {
		t.Helper()
		if err := c.Check(); !errors.Is(err, ErrBadConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "net")
	check(Config{}, "1 to 40000 ports, not 0")
	check(Config{Ports: MaxPorts + 1}, "not 40001")
	check(Config{Ports: 1, Topology: path}, "not both")
	check(Config{Topology: path}, "no such file")
	check(Config{Topology: dir}, "is a directory")
	check(Config{Ports: 1, OpenSM: path}, "cannot run OpenSM")
	check(Config{Ports: 1, OpenSMArgs: []string{"-B"}}, "outlive")

	const pair = "Ca 2 \"a\"\n[1] \"b\"[1]\nCa 2 \"b\"\n[1] \"a\"[1]\n"
	dump := sample(t, "ibnetdiscover.txt")
	for _, c := range [][2]string{
		{"", "net: the file names no cables"},
		{"Ca 1 \"a\"\n", "net: no cabled CA port"},
		{"0x0002c90300000001\n", "net: the file names no cables"},
		{pair + "include \"other\"\n", "net:5:"},
		{dump[:strings.LastIndex(dump, "vendid")], `net:26: the cable leads to "H-0002c90300000010", which is not in the file`},
		{"[1] \"a\"[1]\n", "net:1: a port comes before"},
		{"Switch 255 \"s\"\n", "net:1: port number 255 is outside 1 to 254"},
		{pair + "Ca 1 \"a@b\"\n", "net:5: node name"},
		{"caguid=0x0\n", `net:1: "0x0" is zero`},
		{pair + "[3] \"a\"[2]\n", "net:5: port number 3 is outside 1 to 2"},
		{pair + "[1] \"a\"[1]\n", `net:5: port 1 of "b" is already on line 4`},
		{pair + "[2] \"a\"[2]\n", `net:5: port 2 of "a" (line 1) does not lead back`},
		{pair + "Ca 1 \"a\"\n", `net:5: node "a" is already on line 1`},
		{pair + "caguid=0x100000\nCa 1 \"c\"\n", "net:6: GUID 0x0000000000100000 is already used on line 1"},
		{pair + strings.NewReplacer(`"a"`, `"c"`, `"b"`, `"d"`).Replace(pair), `net:6: port 1 of "c" has no path to "a"`},
		{strings.ReplaceAll(pair, "\"\n[", "\" # \"Aggregation Node\"\n["), "net: all its CAs are SHARP aggregation nodes"},
		{pair + strings.Repeat("#", 70000), "net:5: the line is longer"},
		{string(fatTree(MaxPorts + 1).netFile()), "net: 40001 CA ports"},
	} {
		if err := os.WriteFile(path, []byte(c[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		check(Config{Topology: path}, c[1])
	}
}

// FuzzTopology checks that what is written for ibsim has the ports that were read.
func FuzzTopology(f *testing.F) {
	for _, name := range []string{"ibnetdiscover.txt", "mixed.txt", "pair.txt"} {
		f.Add(sample(f, name))
	}
	forms, _ := filepath.Glob("../guidlist/testdata/fabric/*")
	for _, name := range forms {
		f.Add(sample(f, "../"+name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := parseTopology("net", strings.NewReader(text))
		if err != nil {
			return
		}
		second, err := parseTopology("net", bytes.NewReader(first.netFile()))
		if err != nil || !slices.Equal(first.guids(), second.guids()) || first.size() != second.size() {
			t.Fatalf("%v in:\n%s", err, first.netFile())
		}
	})
}
