package compare

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"
)

// fixedKeys are the configuration keys of benchmark text that both sides must share.
var fixedKeys = []string{"goos", "goarch", "cpu", "target", "simulated", "settings"}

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
	return reader.Err()
}

func (s *Side) addBenchmark(file string, line *benchfmt.Result, units benchfmt.UnitMetadataMap) {
	for _, key := range fixedKeys {
		if value := strings.TrimSpace(line.GetConfig(key)); value != "" && !slices.Contains(s.config[key], value) {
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
	for _, v := range line.Values {
		if math.IsNaN(v.Value) || math.IsInf(v.Value, 0) {
			s.flaw(fmt.Sprintf("%s: %s has %v %s", file, line.Name, v.Value, v.Unit))
			continue
		}
		s.add(series{subject: subject, figure: v.Unit, unit: v.Unit, better: better(v.Unit, units)}, v.Value)
	}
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
