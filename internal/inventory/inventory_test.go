package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ibstress/mad"
)

// sample was written by the first release, in a lab of two ports. Every later one must read it.
const sample = "testdata/format1.dat"

func readSample(tb testing.TB) string {
	tb.Helper()
	text, err := os.ReadFile(sample)
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

func read(t *testing.T, text string) *Inventory {
	t.Helper()
	inv, err := Read(strings.NewReader(text), "file")
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func written(t *testing.T, inv *Inventory) string {
	t.Helper()
	var b strings.Builder
	if err := inv.Write(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestTheFirstFormatStaysReadable(t *testing.T) {
	inv, err := Load(sample)
	if err != nil {
		t.Fatal(err)
	}
	for kind, want := range map[Kind]int{Node: 3, Port: 5, Path: 9, Link: 4} {
		if got := len(inv.Records[kind]); got != want {
			t.Errorf("%d %ss, want %d", got, kind, want)
		}
	}
	if got := inv.Records[Node][0].String(); got != `node at LID 0x1 ("H0", port GUID 0x0002c90300000001)` {
		t.Error(got)
	}
	want := mad.Path{
		SGID: mad.MakeGID(mad.DefaultPrefix, 0x0002c90300000001), SLID: 1,
		DGID: mad.MakeGID(mad.DefaultPrefix, 0x200000), DLID: 2, PKey: 0xffff,
	}
	if got := mad.ParsePath(inv.Records[Path][1].Wire); got != want {
		t.Errorf("%+v", got)
	}
	if port := inv.Records[Port][0]; port.Number("port_state") != 4 || port.Number("subnet_prefix") != mad.DefaultPrefix || inv.Sampled {
		t.Errorf("%x", port.Wire)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := readSample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	want := written(t, read(t, text))
	for name, variant := range map[string]string{
		"BOM": "\ufeff" + text, "UTF-16": utf16, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
		"no final newline": strings.TrimSpace(text), "indented": strings.ReplaceAll(text, "\n", " \n\t"),
		"other case": strings.NewReplacer("lid", "LID", "END", "end", "0x", "0X", "ACTIVE", "Active").Replace(text),
		"decimal":    strings.ReplaceAll(text, "0x40\n", "64\n"),
		"octal":      strings.ReplaceAll(text, "0x40\n", "0100 keys\n"),
		"twice":      text + text,
	} {
		if written(t, read(t, variant)) != want {
			t.Errorf("%s reads differently", name)
		}
	}
}

func TestBadFilesAreRefusedWithTheirCause(t *testing.T) {
	const node = "DEFINE_NODE\nlid 1\n"
	for text, want := range map[string]string{
		"":                                          "no DEFINE_NODE",
		"0x0002c90300000001\n":                      "line 1: expected DEFINE_NODE",
		node:                                        "cut short: the node that begins on line 1",
		node + node:                                 "line 3: the node that begins on line 1 has no END",
		node + "colour 3\n":                         `line 3: a node has no field "colour"`,
		node + "lid 2\n":                            "lid is given twice",
		node + "revision\n":                         "revision: the value is missing",
		node + "num_ports 0x100\n":                  "above the field's limit of 0xFF",
		node + "node_guid 0002c903\n":               "is not a number",
		node + "device_id 1 000\n":                  "a number too many",
		node + "device_id -1\n":                     "is not a number",
		"DEFINE_NODE\nEND\n":                        "has no lid",
		"DEFINE_PATH\nslid 1\nEND\n":                "has no dlid",
		"DEFINE_PATH\nsgid 0xfe80\n":                "expected two numbers",
		"DEFINE_PORT\nport_state ASLEEP":            "is not DOWN",
		"#\rDEFINE_NODE\r":                          "CR alone",
		"DEFINE_PORT\nlmc 8":                        "limit of 0x7",
		strings.Repeat("x", 1<<20):                  "line 1: the line is too long",
		node + "END\n" + node + "revision 1\nEND\n": "line 7: the node at LID 0x1 is also on line 1",
	} {
		if _, err := Read(strings.NewReader(text), "file"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: %v, want %q", text, err, want)
		}
	}
}

func TestOnlyGivenFieldsAreCompared(t *testing.T) {
	inv := read(t, "DEFINE_NODE\nlid 1\nEND\nDEFINE_PORT\nlid 1\nlmc 2\nm_key 0x77\nEND\nDEFINE_PATH\nslid 1\ndlid 2\nsl 3\n# mtu 4\nEND\n")
	ones := bytes.Repeat([]byte{0xff}, mad.DataSize)
	if got, want := inv.Records[Port][0].Compare(ones), []Difference{{"lid", "0x1", "0xFFFF"}, {"lmc", "0x2", "0x7"}}; !slices.Equal(got, want) {
		t.Error(got)
	}
	if got := inv.Records[Path][0].Compare(ones); len(got) != 3 || got[2] != (Difference{"sl", "0x3", "0xF"}) {
		t.Error(got)
	}
}

func TestAnyRecordSurvivesTheFile(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for range 200 {
		inv := Inventory{Sampled: true}
		for kind := range kinds {
			wire := make([]byte, kind.Size())
			_, _ = random.Read(wire)
			inv.Records[kind] = []Record{FromWire(kind, wire)}
		}
		text := written(t, &inv)
		back := read(t, text)
		for kind, records := range inv.Records {
			if got := back.Records[kind]; len(got) != 1 || got[0].given != records[0].given || records[0].Compare(got[0].Wire) != nil || !back.Sampled {
				t.Fatalf("%v came back changed from\n%s", records[0], text)
			}
		}
		for line := range strings.Lines(text) {
			if len(line) >= 120 || strings.HasPrefix(line, "m_key ") && !strings.HasSuffix(line, " 0x0000000000000000\n") {
				t.Fatalf("%q is too long for osmtest, or shows an M_Key", line)
			}
		}
	}
}

func TestADescriptionCannotAddLines(t *testing.T) {
	wire := make([]byte, mad.NodeSize)
	copy(wire[descriptionOffset:], "a #1\nEND\x1b[2J")
	inv := Inventory{Records: [kinds][]Record{Node: {FromWire(Node, wire)}}}
	if got := read(t, written(t, &inv)).Records[Node][0].Description(); got != "a #1?END?[2J" {
		t.Error(got)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(readSample(f))
	f.Add("DEFINE_NODE\nlid 1\n# node_desc x\nEND\nDEFINE_PATH\nslid 010\ndlid 2\nsgid 1 2\nEND\n" + sampleMark)
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := Read(strings.NewReader(text), "file")
		if err != nil {
			return
		}
		if once := written(t, inv); written(t, read(t, once)) != once {
			t.Errorf("what was written does not read back:\n%s", once)
		}
	})
}

// pipe returns the name of a pipe that gives a text so many times.
func pipe(t *testing.T, text string, times int) string {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	go func() {
		defer w.Close()
		for err := error(nil); err == nil && times > 0; times-- {
			_, err = io.WriteString(w, text)
		}
	}()
	return fmt.Sprint("/dev/fd/", r.Fd())
}

func TestInputPastTheLimitIsRefusedInLittleMemory(t *testing.T) {
	many := strings.Repeat("DEFINE_NODE\n", 1000)
	file := filepath.Join(t.TempDir(), "many.dat")
	if err := os.WriteFile(file, []byte(strings.Repeat(many, MaxRecords/1000)+" define_node"), 0o600); err != nil {
		t.Fatal(err)
	}
	huge := filepath.Join(t.TempDir(), "huge.dat")
	if err := errors.Join(os.WriteFile(huge, nil, 0o600), os.Truncate(huge, maxBytes+1)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		huge: "4 GiB at most", file: "5,000,000 records at most", pipe(t, many, math.MaxInt): "5,000,000 records at most",
		"/dev/zero": "line 1: the line is too long", pipe(t, strings.Repeat("y\n", 1000), math.MaxInt): "line 1: expected DEFINE_NODE",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Load(path)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), want) || used > 4<<20 {
			t.Errorf("%s: %v after %d bytes of memory, want %q", path, err, used, want)
		}
	}
}

func TestAPipeIsReadWhole(t *testing.T) {
	text := readSample(t)
	for _, before := range []string{"", strings.Repeat("#\n", 200_000)} {
		if inv, err := Load(pipe(t, before+text, 1)); err != nil || written(t, inv) != written(t, read(t, text)) {
			t.Errorf("after %d bytes of comments: %v", len(before), err)
		}
	}
}
