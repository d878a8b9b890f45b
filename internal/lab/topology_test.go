package lab

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"ibstress/internal/link"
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

func TestTheLargestTreeIsSound(t *testing.T) {
	s, err := Config{Ports: MaxPorts}.subnet()
	if err != nil {
		t.Fatal(err)
	}
	// This checks the cables, the GUIDs, the number of LIDs and the reach of OpenSM.
	if err := s.check(); err != nil || s.size().switches != 3554 {
		t.Errorf("%v, with %+v", err, s.size())
	}
}

func TestWhatIbsimCannotSimulateIsSaid(t *testing.T) {
	s, err := parseTopology("net", strings.NewReader(sample(t, "mixed.txt")))
	if err != nil || s.warnings != nil {
		t.Fatalf("%+v, %v", s, err)
	}
	want := []string{"4xNDR (1) are 4xHDR in the lab, as ibsim", "routers (1) are 4xSDR", "changes 1 of the file's port GUIDs"}
	if err := s.fitIbsim(); err != nil || !slices.EqualFunc(s.warnings, want, strings.Contains) {
		t.Errorf("%q, %v", s.warnings, err)
	}
}

func TestTopologySavedOnWindows(t *testing.T) {
	text := sample(t, "mixed.txt")
	want, err := parseTopology("net", strings.NewReader(text))
	if err != nil {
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
	check(Config{Ports: 8, Radix: 3}, "--radix")
	check(Config{Ports: 8, Radix: 8, Oversubscription: 8}, "1 to 7 hosts for each uplink")
	check(Config{Ports: MaxPorts, Radix: 8}, "raise --radix")
	check(Config{Ports: 8, PortMTU: 1500}, "not 1500")
	check(Config{Ports: 8, SMPLatency: time.Second}, "at most 100ms")
	check(Config{Ports: 8, SMPLatency: time.Millisecond, Link: link.Ibsim}, "needs --lab-link direct")
	check(Config{Ports: 8, Client: "H8"}, `--client: the lab has no node named "H8"`)
	check(Config{Ports: 8, Client: "L0"}, "no program can run")
	check(Config{Topology: "testdata/ring.topo", Radix: 8}, "has its own pattern")
	check(Config{Topology: "testdata/ring.topo", Ports: 100}, "ring.topo: it is no fat tree that could have 100 ports")
	check(Config{Topology: "../guidlist/testdata/fabric/port-2-only.txt", Link: link.Ibsim}, "only on a CA's port 1")
	check(Config{Topology: path}, "no such file")
	check(Config{Topology: dir}, "is a directory")
	check(Config{Ports: 1, OpenSM: path}, "cannot run OpenSM")
	check(Config{Ports: 1, OpenSMArgs: []string{"-B"}}, "outlive")

	const pair = "Ca 2 \"a\"\n[1] \"b\"[1]\nCa 2 \"b\"\n[1] \"a\"[1]\n"
	tooLarge, _ := Config{Ports: MaxPorts + 1}.generate()
	dump := sample(t, "ibnetdiscover.txt")
	for _, c := range [][2]string{
		{"", "net: the file names no cables"},
		{"Ca 1 \"a\"\n", "net: no cabled CA port"},
		{"0x0002c90300000001\n", "net: the file names no cables"},
		{pair + "include \"other\"\n", "net:5:"},
		{dump[:strings.LastIndex(dump, "vendid")], `net:26: the cable leads to "H-0002c90300000010", which is not in the file`},
		{"[1] \"a\"[1]\n", "net:1: a port comes before"},
		{"Switch 255 \"s\"\n", "net:1: port number 255 is outside 1 to 254"},
		{pair + "Ca 1 \"a\x01b\"\n", "net:5: node name"},
		{"caguid=0x0\n", `net:1: "0x0" is zero`},
		{pair + "[3] \"a\"[2]\n", "net:5: port number 3 is outside 1 to 2"},
		{pair + "[1] \"a\"[1]\n", `net:5: port 1 of "b" is already on line 4`},
		{pair + "[2] \"a\"[2]\n", `net:5: port 2 of "a" (line 1) does not lead back`},
		{pair + "Ca 1 \"a\"\n", `net:5: node "a" is already on line 1`},
		{pair + "caguid=0x100000\nCa 1 \"c\"\n", "net:6: GUID 0x0000000000100000 is already used on line 1"},
		{pair + strings.NewReplacer(`"a"`, `"c"`, `"b"`, `"d"`).Replace(pair), `net:6: port 1 of "c" has no path to "a"`},
		{strings.ReplaceAll(pair, "\"\n[", "\" # \"Aggregation Node\"\n["), "net: all its CAs are SHARP aggregation nodes"},
		{pair + strings.Repeat("#", 70000), "net:5: the line is longer"},
		{string(tooLarge.netFile()), "net: 40001 CA ports"},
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
		first.fitLinks(topology.XDR, "")
		second, err := parseTopology("net", bytes.NewReader(first.netFile()))
		if err != nil || !bytes.Equal(first.netFile(), second.netFile()) || first.size() != second.size() {
			t.Fatalf("%v in:\n%s", err, first.netFile())
		}
	})
}
