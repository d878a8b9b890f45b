package compare

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"ibstress/results"

	"golang.org/x/perf/benchfmt"
)

// fixedKeys are the configuration keys of benchmark text that both sides must share.
var fixedKeys = []string{"goos", "goarch", "cpu", "target", "simulated", "settings", "lab-link", "fabric"}

// earlierLabs has what the lines of a lab meant before they had these keys.
var earlierLabs = map[string]string{"lab-link": "ibsim", "fabric": "the stand-in of an earlier ibstress"}

// mark is a unit by which a line of --bench says that some of its figures are not the SM's.
type mark struct {
	unit    string
	limit   results.Bottleneck
	figures []string
}

var marks = []mark{
	{"window-limit", results.ByWindow, []string{"ops/s", "back-sec"}},
	{"generator-limit", results.ByGenerator, []string{"ops/s", "back-sec"}},
	{"own-queue", results.ByOwnQueue, []string{"p50-sec", "p99-sec"}},
}

// AddBenchmarks adds the lines of Go benchmark text. The name stands for it in messages.
func (s *Side) AddBenchmarks(name string, text io.Reader) error {
	if s.config == nil {
		s.config = map[string][]string{}
	}
	reader := benchfmt.NewReader(text, name)
	for reader.Scan() {
		switch record := reader.Result().(type) {
		case *benchfmt.SyntaxError:
			s.flaw("cannot read " + record.Error())
		case *benchfmt.Result:
			s.addBenchmark(name, record, reader.Units())
		}
	}
	if errors.Is(reader.Err(), bufio.ErrTooLong) {
		return errors.New("it is neither a result from --json nor Go benchmark text, whose lines have 64 KiB at most")
	}
	return reader.Err()
}

func (s *Side) addBenchmark(file string, line *benchfmt.Result, units benchfmt.UnitMetadataMap) {
	for _, key := range fixedKeys {
		value := strings.TrimSpace(line.GetConfig(key))
		if strings.TrimSpace(line.GetConfig("target")) == "lab" {
			value = cmp.Or(value, earlierLabs[key])
		}
		if value != "" && !slices.Contains(s.config[key], value) {
			s.config[key] = append(s.config[key], value)
		}
	}
	if strings.TrimSpace(line.GetConfig("partial")) == "true" {
		s.flaw(file + " is partial")
	}
	subject := line.Name.String()
	if pkg := strings.TrimSpace(line.GetConfig("pkg")); pkg != "" {
		subject = pkg + " " + subject
	}
	limits := map[string]results.Bottleneck{}
	for _, m := range marks {
		if value, _ := line.Value(m.unit); value > 0 {
			for _, figure := range m.figures {
				limits[figure] = m.limit
			}
		}
	}
	for _, v := range line.Values {
		if slices.ContainsFunc(marks, func(m mark) bool { return m.unit == v.Unit }) {
			continue
		}
		if math.IsNaN(v.Value) || math.IsInf(v.Value, 0) {
			s.flaw(fmt.Sprintf("%s: %s has %v %s", file, line.Name, v.Value, v.Unit))
			continue
		}
		s.add(series{subject: subject, figure: v.Unit, unit: v.Unit, better: better(v.Unit, units)}, v.Value,
			limits[v.Unit])
	}
}

// withSharedCanaries leaves out of the settings of --bench those of a canary that not all have, as withCanariesOf does.
// The text tells a canary only by its name.
func withSharedCanaries(lines []string) (shared []string) {
	for _, line := range lines {
		shared = append(shared, strings.Join(slices.DeleteFunc(strings.Fields(line), func(setting string) bool {
			load, _, isCanary := strings.Cut(setting, "canary.")
			return isCanary && slices.ContainsFunc(lines, func(other string) bool {
				return !strings.Contains(" "+other, " "+load+"canary.")
			})
		}), " "))
	}
	return shared
}

// better says which way is better for a unit: as the text declares, or else as its form shows.
func better(unit string, units benchfmt.UnitMetadataMap) int {
	if way := units.GetBetter(unit); way != 0 {
		return way
	}
	switch top, bottom, _ := strings.Cut(unit, "/"); {
	case isTime(unit) || top == "allocs" || top == "failures":
		return -1
	case bottom == "s" || bottom == "sec":
		return +1
	case top == "B":
		return -1
	}
	return 0
}

// isTime knows times by "sec", which benchfmt makes of "ns": sec/op, p99-sec.
func isTime(unit string) bool {
	top, _, _ := strings.Cut(unit, "/")
	return top == "sec" || strings.HasSuffix(top, "-sec")
}
