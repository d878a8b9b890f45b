package profiles_test

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ibstress/profiles"
)

const sample = `description = "für alle" # a comment
ports = 1_024
require = [
  "p99<50ms",
  'qps>10',
]

[[phase]]
unmeasured = true
[[phase.load]]
kind = "path"
seed = 0b101

[[phase]]
name = "storm"
[[ phase . load ]]
name = "watch"
"kind" = "query"
canary = true
qps = 2.5`

func TestRead(t *testing.T) {
	want := &profiles.Profile{
		File: "p.toml", Description: "für alle",
		Settings: []profiles.Setting{
			{Key: "ports", Values: []string{"1024"}, Line: 2},
			{Key: "require", Values: []string{"p99<50ms", "qps>10"}, List: true, Line: 3},
		},
		Phases: []profiles.Phase{
			{Name: "phase1", Unmeasured: true, Line: 8, Loads: []profiles.Load{
				{Kind: "path", Name: "path", Line: 10, KindLine: 11, Settings: []profiles.Setting{{Key: "seed", Values: []string{"5"}, Line: 12}}},
			}},
			{Name: "storm", Line: 14, Loads: []profiles.Load{
				{Kind: "query", Name: "watch", Canary: true, Line: 16, KindLine: 18, Settings: []profiles.Setting{{Key: "qps", Values: []string{"2.5"}, Line: 20}}},
			}},
		},
	}
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{"plain": sample, "BOM": "\ufeff" + sample, "CRLF": crlf, "UTF-16LE": little, "UTF-16BE": big} {
		if got, err := profiles.Read("p.toml", strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameTheirLine(t *testing.T) {
	const load = "[[phase.load]]\nkind = 'path'\n"
	const phase = "[[phase]]\n" + load
	for text, want := range map[string]string{
		"":                                            "no [[phase]] to measure",
		"[[phase]]\nunmeasured=true\n" + load:         "no [[phase]] to measure",
		phase + "duration = 10s\n":                    "line 4: ",
		phase + "\npattern = \"open":                  "line 5: ",
		phase + "pattern = “random”\n\n":              "line 4: ",
		phase + "qps = 1\nqps = 2":                    `line 5: "qps" is already set on line 4`,
		phase + "canary = 'yes'":                      `line 4: "canary": it takes true or false`,
		phase + "name = 'a/b'":                        `line 4: "name": it takes up to 64 letters`,
		phase + "qps = {a = 1}":                       `line 4: "qps": a value is`,
		phase + load:                                  `line 4: the load on line 2 is named "path" too`,
		phase + "[[phase]]":                           "line 4: this phase has no [[phase.load]]",
		phase + "[[phase.load]]":                      "line 4: this load has no kind",
		phase + "[[phase]]\nname = 'phase1'\n" + load: "line 4: the phase on line 1 is named",
		"\n[phase]":                                   "line 2: the only tables are",
		"[[phase]]\nqps = 1":                          `line 2: "qps": a [[phase]] has only`,
		load:                                          "line 1: a [[phase.load]] needs a [[phase]]",
		strings.Repeat(phase, 257):                    "256 loads at most",
		strings.Repeat("#\n", 1<<20):                  "larger than 256 KiB",
		"a = " + strings.Repeat("[", 200000):          "line 1: ",
	} {
		if _, err := profiles.Read("p.toml", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "p.toml") {
			t.Errorf("%.100q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	for _, name := range profiles.Names() {
		text, _ := profiles.Source(name)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := profiles.Read("p.toml", strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "p.toml") {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		for _, phase := range p.Phases {
			if phase.Name == "" || len(phase.Loads) == 0 || phase.Line < 1 || phase.Loads[0].Line <= phase.Line {
				t.Errorf("accepted %+v", phase)
			}
		}
	})
}
