package results

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"ibstress/internal/userfile"
)

// WriteJSON writes the result in its saved form.
func (r *Result) WriteJSON(w io.Writer) error { return writeJSON(w, new(r.saved())) }

// saved returns a copy in which the lists that scripts loop over are never null.
func (r *Result) saved() Result {
	saved := *r
	saved.FormatVersion = FormatVersion
	saved.Outcome = r.Verdict().Outcome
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
	f, err := os.Open(path)
	if err != nil {
		return Saved{}, err
	}
	defer f.Close()
	saved, err := Read(f)
	if err != nil {
		return Saved{}, fmt.Errorf("%s: %w", path, err)
	}
	return saved, nil
}

// Read reads what the WriteJSON of a Result or a Study wrote, of 1 GiB at most.
func Read(r io.Reader) (Saved, error) {
	data, err := oneValue(&entryLimit{Reader: userfile.Text(r)})
	if errors.Is(err, userfile.ErrTooLarge) || errors.Is(err, errTooManyEntries) {
		return Saved{}, err
	}
	var head struct {
		FormatVersion int    `json:"format_version"`
		Study         string `json:"study"`
		Phases        json.RawMessage
	}
	if err := cmp.Or(err, json.Unmarshal(data, &head)); err != nil {
		return Saved{}, fmt.Errorf("not a whole result as --json writes it: %w", err)
	}
	switch {
	case head.FormatVersion > FormatVersion:
		return Saved{}, fmt.Errorf("format version %d is from a newer ibstress; this one reads up to %d",
			head.FormatVersion, FormatVersion)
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

// oneValue reads a JSON value with nothing after it. It stops at the first byte that cannot belong.
func oneValue(r io.Reader) (data json.RawMessage, err error) {
	decoder := json.NewDecoder(r)
	if err := decoder.Decode(&data); errors.Is(err, io.EOF) {
		return nil, errors.New("it is empty")
	} else if err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, errors.New("more follows its end"))
	}
	return data, nil
}

// An entry of a list takes hundreds of bytes in memory however short it is in a file, so a file may have
// freeEntries, and one more for each bytesForEntry. Those that ibstress writes stay far below that.
const (
	freeEntries   = maxRanks
	bytesForEntry = 48
)

var errTooManyEntries = errors.New("damaged result: its lists have more entries than a result of its size can hold")

// entryLimit passes JSON on, and fails as soon as its lists have too many entries.
type entryLimit struct {
	io.Reader
	bytes, entries    int64
	inString, escaped bool
	// open has the opening bracket of each list and object that has yet to end.
	open []byte
}

func (l *entryLimit) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	for _, c := range p[:n] {
		l.scan(c)
	}
	l.bytes += int64(n)
	if l.entries > freeEntries+l.bytes/bytesForEntry {
		return 0, errTooManyEntries
	}
	return n, err
}

func (l *entryLimit) scan(c byte) {
	switch last := len(l.open) - 1; {
	case l.escaped:
		l.escaped = false
	case c == '"':
		l.inString = !l.inString
	case l.inString:
		l.escaped = c == '\\'
	case c == '[' || c == '{':
		l.open = append(l.open, c)
	case last < 0:
	case c == ']' || c == '}':
		l.open = l.open[:last]
	case c == ',' && l.open[last] == '[':
		l.entries++
	}
}
