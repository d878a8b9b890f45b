package guidlist

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

// ports returns GUIDs of the samples' fabric by their last byte.
func ports(low ...uint64) []uint64 {
	for i := range low {
		low[i] |= 0x0002c90300000000
	}
	return low
}

func sample(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// check reads text, and wants these GUIDs and one warning with each of these words.
func check(t *testing.T, text string, want []uint64, warnings ...string) {
	t.Helper()
	list, err := Read("f", iotest.OneByteReader(strings.NewReader(text)))
	if err != nil || !slices.Equal(list.GUIDs, want) || !slices.EqualFunc(list.Warnings, warnings, strings.Contains) {
		t.Errorf("%.200q:\n got %#x, %q, %v\nwant %#x, %q", text, list.GUIDs, list.Warnings, err, want, warnings)
	}
}

func TestSamples(t *testing.T) {
	all := ports(0x01, 0x11, 0x21, 0x31, 0x41, 0x51, 0x61, 0x71)
	for name, c := range map[string]struct {
		want     []uint64
		warnings []string
	}{
		"expected.list":           {all, nil},
		"ibnetdiscover.txt":       {all, nil},
		"ibnetdiscover-p.txt":     {ports(0x71, 0x61, 0x51, 0x41, 0x31, 0x21, 0x01, 0x11), nil},
		"saquery-noderecords.txt": {all, nil},
		"sheet.csv":               {all, nil},
		"typed.list":              {all, []string{`f:10: repeated GUIDs are used once: "0x2c90300000001"`}},
		"ibstat.txt":              {ports(0x11), nil},
		"ibdiagnet2.db_csv":       {ports(0x01, 0x02, 0x11), nil},
		"guid2lid": {slices.Concat(ports(0x21, 0x01, 0x71, 0x51, 0x31, 0x11), []uint64{0x200000, 0x200001},
			ports(0x61), []uint64{0x200002}, ports(0x41)), []string{"switches from CAs"}},
	} {
		t.Run(name, func(t *testing.T) {
			text := sample(t, name)
			check(t, text, c.want, c.warnings...)
			text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
			for _, end := range []string{"\r\n", "\r", " \n"} {
				check(t, strings.ReplaceAll(text, "\n", end), c.want, c.warnings...)
			}
			check(t, strings.ReplaceAll(text, " ", "\u00a0"), c.want, c.warnings...)
			for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
				wide, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
				check(t, wide, c.want, c.warnings...)
			}
		})
	}
}

// fill puts port GUIDs in place of @1 and @2, and a node GUID in place of @N.
var fill = strings.NewReplacer("@1", "0x0002c90300000001", "@2", "0x0002c90300000002", "@N", "0x0002c90300000000").Replace

func TestForms(t *testing.T) {
	for text, warning := range map[string]string{
		"@1\n@2\n":                            "",
		"\ufeff@1\n\ufeff@2\n":                "",
		"@1 db01\n@2 rack 4 # was @N\n":       "",
		"\"@1\",,\n,,\n'@2;\n":                "",
		"@1, @2\n":                            "every GUID on a line",
		"@1 one @2 two\n":                     "every GUID on a line",
		"GUID\n@1\n@2\n":                      "",
		"# Port GUID, host\n@1 a\n@2 b\n":     "",
		"sep=;\nHost;PORT_GUID\na,b;@1\nc;@2": "",
		"Port GUIDs\n2024 report,,\n,,\nNode GUID,Port GUID,,\n@N,@1,,\n,,,\n@N,@2,,\n":       "",
		"\"Host\",\"Port GUID\",Note\n\"a, b\",\"@1\",\"x\n\ny\"\n19\" rack,=\"@2\"\n":        "",
		"#\tNode GUID\tportguid\n1\t\t@1\n2\t@N\t@2\tspare\n":                                 "",
		"Host,Port 1 GUID,Port 2 GUID,Peer Port GUID\na,,@1,@N\nb,@2,,@N\n":                   "",
		"Host,Port GUIDs\na,\"@1, @2\"\n":                                                     "",
		"Host,Port GUID\na,@1\nHost,Port GUID\n#c,@N\nb,@2\n":                                 "begin with #",
		"Host  Node GUID  Port GUID\n----  ----  ----\nnode 1  @N  @1\nb  @N  @2\n":           "",
		"node_guid port_guid\n@N @1\n@N @2\n":                                                 "",
		"```\n| Host | Port GUID |\n|---|---|\n| a | @1 |\n| b | @2 |\n```":                   "",
		"$ ibstat | grep 'Port GUID'\n\t\tPort GUID: @1\n\t\tPort GUID: @2\n":                 "f:1: 1 line of prompts",
		"CA 'a'\nNode GUID: @N\nPort 1:\nPort GUID: @1\nPort 2:\nState: Down\nPort GUID: @2":  "f:7: ports that were not active",
		"Port GUID: @1\nCA 'b'\nPort GUID: 0x0\nLink layer: Ethernet\nCA 'c'\nPort GUID: @2":  "f:3: Ethernet ports",
		"START_PORTS\nNodeGuid,PortGuid\n@N,@1\n@N,@2\nEND_PORTS\n":                           "switches from CAs",
		"START_PORTS,\nNodeGuid,PortGuid\n@N,@1\n0x9,0x9\n@N,@2\nEND_PORTS,\n,\n" + nodeTable: "",
	} {
		check(t, fill(text), ports(1, 2), slices.DeleteFunc([]string{warning}, func(s string) bool { return s == "" })...)
	}
	check(t, "13283823460000000000\n13283823460000000001\n", []uint64{13283823460000000000, 13283823460000000001})
}

const nodeTable = "START_NODES\nNodeType,NodeGUID\n1,@N\n2,0x9\nEND_NODES\n"

func TestRefusals(t *testing.T) {
	records := sample(t, "saquery-noderecords.txt")
	cut, _, _ := strings.Cut(records, "port_guid")
	for text, want := range map[string]string{
		"":                                       "f: the file holds no port GUIDs",
		"# nothing\nHost,Port GUID\n":            "f: the file holds no port GUIDs",
		sample(t, "ibhosts.txt"):                 "f:1: this is the output of ibhosts or ibnodes, which holds node GUIDs; get port GUIDs with",
		"Rack 4\nHost,Node GUID\na,@N\n":         "f:2: the table has node GUIDs but no column of port GUIDs",
		"hello\n@1\n":                            `f:1: "hello" is not a GUID`,
		"@1\nPort GUID\n@2\n":                    `f:2: "Port" is not a GUID`,
		"a,@N,@1\n":                              "add a header",
		"1 @1\n":                                 `f:1: cannot tell whether "1"`,
		"db01,@1\n":                              `f:1: cannot tell whether "db01"`,
		"@1 17\n":                                `f:1: cannot tell whether "17"`,
		"783,964,675,506,257\n":                  "f:1: cannot tell",
		"@1 0002c9030000002l\n":                  "is not a GUID",
		"@1 (@2)\n":                              "is not a GUID",
		"@1\n#N/A\n":                             `f:2: "#N/A" is not a GUID`,
		"@1\n\n0x0\n":                            `f:3: "0x0" is zero`,
		"a;Port GUID\nb;7,83965E+14\n":           `f:2: "7,83965E+14" was rounded`,
		"@1\n13283823460123400000\n":             "f:2: 13283823460123400000 was rounded",
		"Host,Node GUID,Port GUID\na,b,@N,@1\n":  "f:2: the row has 4 cells and the header 3",
		"Host,Node GUID,Port GUID\na,@N,\n":      "has no port GUID in column 3",
		"Host,Port GUID\n\"a,@1\nb,@2\n":         "f:2: a quoted cell is not closed",
		"Host Node GUID Port GUID\na @N @1\n":    "f:1:",
		"START_PORTS\nNodeGuid,PortGuid\n@N,@1":  "END_PORTS is missing",
		"Hca 1 \"H0\"\n[1] \"L0\"[1]\n":          "f:2: the CA's port has no GUID",
		"PK\x03\x04\x14":                         "save it as CSV",
		cut:                                      "cut short",
		cut + "port_guid....0x0002c9":            "cut short",
		records + "@1\n":                         "does not belong in the output of saquery",
		sample(t, "ibstat.txt") + "@1\n":         "does not belong in the output of ibstat",
		sample(t, "guid2lid") + "@1\n":           "does not belong",
		sample(t, "ibnetdiscover.txt") + "@1\n":  "does not belong",
		"@1\n#" + strings.Repeat("x", maxLine):   "f:2: the line is longer than 64 KiB",
		"@1\n#" + strings.Repeat("x", 3*maxLine): "f:2: the line is longer than 64 KiB",
	} {
		if list, err := Read("f", strings.NewReader(fill(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100q: got %#x, %v; want %q", text, list.GUIDs, err, want)
		}
	}
	if _, err := Read("f", io.MultiReader(strings.NewReader(fill("@1\n")), iotest.ErrReader(os.ErrClosed))); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestParseGUID(t *testing.T) {
	for _, text := range []string{
		"0x0002c90300000031", " 0X2C90300000031 ", "2c90300000031", "0002:c903:0000:0031", "2:c903:0:31", "783964675506225",
		"00:02:c9:03:00:00:00:31", "fe80::2:c903:0:31", "fe80:0000:0000:0000:0002:c903:0000:0031",
	} {
		if guid, err := ParseGUID(text); guid != 0x0002c90300000031 {
			t.Errorf("%q: %#x, %v", text, guid, err)
		}
	}
	for text, want := range map[string]uint64{"0002190300000031": 0x0002190300000031, "010": 10, "18446744073709551615": 1<<64 - 1} {
		if guid, err := ParseGUID(text); guid != want {
			t.Errorf("%q: %#x, %v", text, guid, err)
		}
	}
	for text, want := range map[string]string{
		"": "not a GUID", "0x": "not a GUID", "-1": "not a GUID", "0x1_0": "not a GUID", "1:2:3": "not a GUID",
		"00:02:c9:03:00:31": "not a GUID", "ff12:401b:ffff::ffff:ffff": "not a GUID", "1:2:3:fffff": "not a GUID",
		"0": "zero", "fe80::": "zero", "1234567890123456": "ambiguous", "7.83965E+14": "rounded",
		"18446744073709551616": "64 bits", "0x10002c90300000031": "64 bits",
	} {
		if guid, err := ParseGUID(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %#x, %v; want %q", text, guid, err, want)
		}
	}
}

func bigList(format string) []byte {
	var text []byte
	for i := range uint64(MaxGUIDs) {
		text = fmt.Appendf(text, format, 0x0002c90300000001+16*i)
	}
	return text
}

func TestLimits(t *testing.T) {
	text := append(bigList("%#x\n"), fill("@1\n")...)
	if list, err := Read("f", bytes.NewReader(text)); err != nil || len(list.GUIDs) != MaxGUIDs || len(list.Warnings) != 1 {
		t.Errorf("a full list: %d GUIDs, %q, %v", len(list.GUIDs), list.Warnings, err)
	}
	_, err := Read("f", bytes.NewReader(append(text, fill("@2\n")...)))
	if err == nil || !strings.HasPrefix(err.Error(), "f:1048578: more than 1048576 GUIDs") {
		t.Errorf("one too many: %v", err)
	}
	if _, err := Read("f", strings.NewReader(fill("#"+strings.Repeat("x", maxLine-1)+"\r\n@1"))); err != nil {
		t.Errorf("the longest line: %v", err)
	}
}

func TestWrite(t *testing.T) {
	var out strings.Builder
	if err := Write(&out, ports(0x01, 0x11, 0x21, 0x31, 0x41, 0x51, 0x61, 0x71)); err != nil || out.String() != sample(t, "expected.list") {
		t.Errorf("wrote %q, %v", out.String(), err)
	}
	r, w := io.Pipe()
	r.Close()
	if Write(w, ports(1)) == nil {
		t.Error("no error from a closed pipe")
	}
}

// FuzzRead checks that whatever is accepted is a list that survives Write and Read.
func FuzzRead(f *testing.F) {
	files, _ := filepath.Glob("testdata/[a-z]*.*")
	more, _ := filepath.Glob("testdata/fabric/*")
	for _, file := range append(files, more...) {
		f.Add(sample(f, strings.TrimPrefix(file, "testdata/")))
	}
	f.Add(sample(f, "guid2lid"))
	f.Add(fill("sep=;\n\"a\";Port GUID\n\"b\nc\";@1 @2\n"))
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Read("f", strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f:") || len(err.Error()) > 1000 {
				t.Fatalf("poor message: %v", err)
			}
			return
		}
		var out bytes.Buffer
		_ = Write(&out, list.GUIDs)
		if again, err := Read("f", &out); err != nil || again.Warnings != nil || !slices.Equal(again.GUIDs, list.GUIDs) {
			t.Fatalf("%#x came back as %#x, %q, %v", list.GUIDs, again.GUIDs, again.Warnings, err)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for name, form := range map[string][2]string{
		"plain": {"", "0x%016x\n"},
		"csv":   {"Host,Node GUID,Port GUID\n", "node,0x0002c90300000000,0x%016x\n"},
	} {
		b.Run(name, func(b *testing.B) {
			text := append([]byte(form[0]), bigList(form[1])...)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Read("f", bytes.NewReader(text)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
