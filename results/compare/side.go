package compare

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ibstress/internal/userfile"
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
	// source is the file or folder that it was read from, if any.
	source os.FileInfo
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
	// limits has, for each value that is not the SM's, what set it.
	limits []results.Bottleneck
	// echoesRate marks a figure that is the rate in other words, and so takes no share of the
	// false alarms. It is left out if there are gaps: repeats that lack it.
	echoesRate, gaps bool
}

// limit returns what set the median, if the SM did not.
func (s *series) limit() results.Bottleneck {
	if 2*len(s.limits) < len(s.values) {
		return ""
	}
	return s.limits[0]
}

type run struct {
	name, subject string
	// asIs takes the figures whoever set them, because the generator is what is under test.
	asIs bool
	*results.Result
}

// Read reads a side: a saved result or sweep, Go benchmark text, or a folder
// of either. Of a folder that has .json files, it reads only those.
func Read(path string) (*Side, error) {
	info, err := os.Stat(path)
	files := []string{path}
	if err == nil && info.IsDir() {
		files, err = filesOf(path)
	}
	if err != nil {
		return nil, err
	}
	s := &Side{Name: path, source: info}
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
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := s.addText(file, bufio.NewReader(userfile.Text(f))); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

func (s *Side) addText(file string, text *bufio.Reader) error {
	head, _ := text.Peek(text.Size()) // an error comes again, to whoever reads on
	if !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) && !strings.EqualFold(filepath.Ext(file), ".json") {
		return s.AddBenchmarks(file, text)
	}
	saved, err := results.Read(text)
	if err != nil {
		return err
	}
	if saved.Result != nil {
		return s.AddResult(file, saved.Result)
	}
	return s.addStudy(file, saved.Study)
}

// AddResult adds one repeat. The name stands for it in messages.
func (s *Side) AddResult(name string, r *results.Result) error {
	return s.addRun(run{name: name, Result: r})
}

func (s *Side) addStudy(file string, study *results.Study) error {
	if study.Study != "sweep" {
		return fmt.Errorf("the trials of a %s search are not repeats; compare takes a sweep with --count", study.Study)
	}
	if study.Partial {
		s.flaw(file + " is partial")
	}
	for i := range study.Trials {
		trial := &study.Trials[i]
		subject := setting(study, trial)
		if study.Series != "" {
			subject = study.Series + "=" + trial.Series + " " + subject
		}
		r := run{name: fmt.Sprintf("trial %d of %s", i+1, file), subject: subject, Result: &trial.Result}
		if err := s.addRun(r); err != nil {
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
	d := r.Diagnose()
	// A run need not have tried every port, or decided every limit, for its figures to count.
	doubts := slices.DeleteFunc(d.With(results.Undecided), func(f results.Finding) bool {
		return f.Name == results.FindingPortsUntried || f.Name == results.FindingLimitUndecided
	})
	switch {
	case r.Partial:
		s.flaw(r.name + " is partial")
	case len(r.Errors) > 0:
		s.flaw(fmt.Sprintf("%s had an error: %s", r.name, r.Errors[0]))
	case len(doubts) > 0:
		s.flaw(r.name + ": " + doubts[0].Text)
	case t.Operations() == 0 && len(r.Ports.Failed) == 0:
		s.flaw(r.name + " measured nothing")
	case r.RatePerS == 0 && t.Rate() > 0:
		s.flaw(r.name + " has lost its rate_per_s")
	case len(r.Shard.Ranks) < r.Shard.Of:
		s.flaw(fmt.Sprintf("%s is only %s; merge the ranks first", r.name, r.Shard))
	}
	if first := s.first(r.subject); first != nil {
		if found := differences(first.Result, r.Result); found != "" {
			s.flaw(fmt.Sprintf("%s and %s are not repeats of one run (%s)", first.name, r.name, found))
		}
	}
	if earlier := s.copyOf(r); earlier != nil {
		s.flaw(fmt.Sprintf("%s is a copy of %s, not a repeat", r.name, earlier.name))
	}
	s.runs = append(s.runs, r)
	if r.asIs {
		d.SetBy = results.SetBy{}
	}
	s.addFigures(r, t, d.SetBy)
	return nil
}

// copyOf returns the side's run that is the same one as r, or nil.
func (s *Side) copyOf(r run) *run {
	for i, x := range s.runs {
		if x.subject == r.subject && x.Start.Equal(r.Start) && x.RatePerS == r.RatePerS {
			return &s.runs[i]
		}
	}
	return nil
}

func (s *Side) addFigures(r run, t results.Totals, by results.SetBy) {
	seconds := func(figure string) series { return series{subject: r.subject, figure: figure, unit: "sec", better: -1} }
	if r.IsStorm() {
		ns, ok := r.AllBack()
		back := s.add(seconds("all back"), float64(ns)/1e9, by.Rate)
		back.echoesRate = true
		back.gaps = back.gaps || !ok
	}
	s.add(series{subject: r.subject, figure: "rate", unit: r.Unit() + "/s", better: +1}, r.RatePerS, by.Rate)
	s.add(seconds("p50"), float64(r.LatencyNS.P50)/1e9, by.P50)
	s.add(seconds("p99"), float64(r.LatencyNS.P99)/1e9, by.P99)
	s.add(series{subject: r.subject, figure: "failures", unit: shareUnit, better: -1}, r.FailureShare(t), "")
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

func (s *Side) add(like series, value float64, limit results.Bottleneck) *series {
	to := s.find(&like)
	if to == nil {
		to = &like
		s.series = append(s.series, to)
	}
	to.values = append(to.values, value)
	if limit != "" {
		to.limits = append(to.limits, limit)
	}
	return to
}
