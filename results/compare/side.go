package compare

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ibstress/results"
)

// Side is the repeats of one build. The zero Side has none.
type Side struct {
	// Name stands for the side in messages.
	Name string

	series []*series
	runs   []run
	// config has the values that each key of benchmark text took.
	config map[string][]string
	// flaws make the side unfit to judge by.
	flaws []string
}

// series is the samples of one figure of one subject: a benchmark, a value of
// a sweep, or "" for plain results.
type series struct {
	subject, figure string
	unit            string
	better          int // +1 if higher is better, -1 if lower is, 0 if unknown
	values          []float64
}

type run struct {
	name, subject string
	*results.Result
}

// Read reads a side: a saved result or sweep, Go benchmark text, or a folder
// of either. Of a folder that has .json files, it reads only those.
func Read(path string) (*Side, error) {
	files, err := filesOf(path)
	if err != nil {
		return nil, err
	}
	s := &Side{Name: path}
	for _, file := range files {
		if err := s.addFile(file); err != nil {
			return nil, err
		}
	}
	if len(s.series) == 0 && len(s.flaws) == 0 {
		return nil, fmt.Errorf("%s holds neither a result from --json nor Go benchmark lines", path)
	}
	return s, nil
}

func filesOf(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var saved, others []string
	for _, e := range entries {
		switch file := filepath.Join(path, e.Name()); {
		case e.IsDir() || strings.HasPrefix(e.Name(), "."):
		case strings.EqualFold(filepath.Ext(file), ".json"):
			saved = append(saved, file)
		default:
			others = append(others, file)
		}
	}
	if len(saved) > 0 {
		return saved, err
	}
	return others, err
}

func (s *Side) addFile(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) && !strings.EqualFold(filepath.Ext(file), ".json") {
		return s.AddBenchmarks(file, bytes.NewReader(data))
	}
	saved, err := results.Read(bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if saved.Result != nil {
		return s.AddResult(file, saved.Result)
	}
	return s.addStudy(file, saved.Study)
}

// AddResult adds one repeat. The name stands for it in messages.
func (s *Side) AddResult(name string, r *results.Result) error { return s.addRun(run{name, "", r}) }

func (s *Side) addStudy(file string, study *results.Study) error {
	if study.Study != "sweep" {
		return fmt.Errorf("%s is a %s search, whose trials are not repeats; compare takes a sweep with --count", file, study.Study)
	}
	if study.Partial {
		s.flaw(file + " is partial")
	}
	for i := range study.Trials {
		trial := &study.Trials[i]
		subject := study.Vary + "=" + strconv.FormatFloat(trial.Value, 'f', -1, 64)
		if err := s.addRun(run{fmt.Sprintf("trial %d of %s", i+1, file), subject, &trial.Result}); err != nil {
			return err
		}
	}
	return nil
}

func (s *Side) addRun(r run) error {
	t, err := r.Totals()
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	switch {
	case r.Partial:
		s.flaw(r.name + " is partial")
	case len(r.Errors) > 0:
		s.flaw(fmt.Sprintf("%s had an error: %s", r.name, r.Errors[0]))
	case t.Operations() == 0:
		s.flaw(r.name + " measured nothing")
	case len(r.Shard.Ranks) < r.Shard.Of:
		s.flaw(fmt.Sprintf("%s is only %s; merge the ranks first", r.name, r.Shard))
	}
	if first := s.first(r.subject); first != nil {
		if found := differences(first.Result, r.Result); found != "" {
			s.flaw(fmt.Sprintf("%s and %s are not repeats of one run (%s)", first.name, r.name, found))
		}
	}
	if i := slices.IndexFunc(s.runs, func(x run) bool { return x.Start.Equal(r.Start) && x.RatePerS == r.RatePerS }); i >= 0 {
		s.flaw(fmt.Sprintf("%s is a copy of %s, not a repeat", r.name, s.runs[i].name))
	}
	s.runs = append(s.runs, r)
	// A port can also fail its verification, which is not among the measured operations.
	failures := max(t.FailureShare(), float64(len(r.Ports.Failed))/float64(max(r.Ports.Total, 1)))
	s.add(series{subject: r.subject, figure: "rate", unit: r.Unit() + "/s", better: +1}, r.RatePerS)
	s.add(series{subject: r.subject, figure: "p50", unit: "sec", better: -1}, float64(r.LatencyNS.P50)/1e9)
	s.add(series{subject: r.subject, figure: "p99", unit: "sec", better: -1}, float64(r.LatencyNS.P99)/1e9)
	s.add(series{subject: r.subject, figure: "failures", unit: shareUnit, better: -1}, failures)
	return nil
}

// differences is empty if two runs can be set side by side.
func differences(a, b *results.Result) string {
	found := a.Differences(b)
	if len(found) == 0 && a.Ports.Total != b.Ports.Total {
		return fmt.Sprintf("ports: %d and %d", a.Ports.Total, b.Ports.Total)
	}
	return strings.Join(found, "; ")
}

func (s *Side) flaw(text string) { s.flaws = append(s.flaws, text) }

func (s *Side) first(subject string) *run {
	if i := slices.IndexFunc(s.runs, func(r run) bool { return r.subject == subject }); i >= 0 {
		return &s.runs[i]
	}
	return nil
}

func (s *Side) find(like *series) *series {
	for _, x := range s.series {
		if x.subject == like.subject && x.figure == like.figure {
			return x
		}
	}
	return nil
}

func (s *Side) add(like series, value float64) {
	to := s.find(&like)
	if to == nil {
		to = &like
		s.series = append(s.series, to)
	}
	to.values = append(to.values, value)
}
