package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// WriteJSON writes the result in its saved form.
func (r *Result) WriteJSON(w io.Writer) error { return writeJSON(w, new(r.saved())) }

// saved returns a copy in which the lists that scripts loop over are never null.
func (r *Result) saved() Result {
	saved := *r
	saved.FormatVersion = FormatVersion
	saved.Ports.Failed = append([]FailedPort{}, r.Ports.Failed...)
	saved.Phases = append([]Phase{}, r.Phases...)
	return saved
}

// WriteJSON writes the study in its saved form.
func (s *Study) WriteJSON(w io.Writer) error {
	saved := *s
	saved.FormatVersion = FormatVersion
	saved.Findings = append([]Finding{}, s.Findings...)
	saved.Trials = make([]Trial, len(s.Trials))
	for i, trial := range s.Trials {
		trial.Result = trial.Result.saved()
		saved.Trials[i] = trial
	}
	return writeJSON(w, &saved)
}

func writeJSON[T Result | Study](w io.Writer, saved *T) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", " ")
	enc.SetEscapeHTML(false)
	return enc.Encode(saved)
}

// Saved is the content of a saved file: one of its fields is set.
type Saved struct {
	Result *Result
	Study  *Study
}

// ReadFile reads a saved result or study. Its errors name the file.
func ReadFile(path string) (Saved, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Saved{}, err
	}
	saved, err := Read(bytes.NewReader(data))
	if err != nil {
		return Saved{}, fmt.Errorf("%s: %w", path, err)
	}
	return saved, nil
}

// Read reads what the WriteJSON of a Result or a Study wrote.
func Read(r io.Reader) (Saved, error) {
	data, err := io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return Saved{}, err
	}
	var head struct {
		FormatVersion int    `json:"format_version"`
		Study         string `json:"study"`
		Phases        json.RawMessage
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return Saved{}, fmt.Errorf("not a whole result as --json writes it: %w", err)
	}
	switch {
	case head.FormatVersion > FormatVersion:
		return Saved{}, fmt.Errorf("format version %d is from a newer ibstress; this one reads up to %d", head.FormatVersion, FormatVersion)
	case head.FormatVersion < 1:
		return Saved{}, errors.New("not an ibstress result: it has no format_version")
	case head.Study != "":
		s := new(Study)
		if err := json.Unmarshal(data, s); err != nil {
			return Saved{}, fmt.Errorf("damaged %s: %w", head.Study, err)
		}
		return Saved{Study: s}, s.check()
	case head.Phases == nil:
		return Saved{}, errors.New("not the result of a load: it has no phases")
	}
	result := new(Result)
	if err := json.Unmarshal(data, result); err != nil {
		return Saved{}, fmt.Errorf("damaged result: %w", err)
	}
	return Saved{Result: result}, result.check()
}

// maxDuration bounds a saved load, so that a damaged one cannot ask for an endless timeline.
const maxDuration = 366 * 24 * MaxLatency

// check finds damage that would otherwise show as a wrong number.
func (r *Result) check() error {
	scratch := NewRecording()
	for _, p := range r.Phases {
		for _, l := range p.Loads {
			if l.DurationNS < 0 || l.DurationNS > maxDuration {
				return fmt.Errorf("damaged result: %s/%s claims to last %d ns", p.Name, l.Name, l.DurationNS)
			}
			if l.Back != nil {
				if err := scratch.Add(l.Back.Time); err != nil {
					return fmt.Errorf("%s/%s: %w", p.Name, l.Name, err)
				}
			}
			for _, op := range l.Ops {
				if q := op.Requests; q.Sent != q.Answered+q.TimedOut+q.Abandoned {
					return fmt.Errorf("damaged result: the counts of %s/%s/%s do not add up", p.Name, l.Name, op.Name)
				}
				if err := errors.Join(scratch.Add(op.Attempt), scratch.Add(op.Latency)); err != nil {
					return fmt.Errorf("%s/%s/%s: %w", p.Name, l.Name, op.Name, err)
				}
			}
		}
	}
	return r.upgrade()
}
