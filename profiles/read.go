package profiles

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxSize   = 256 << 10
	maxLoads  = 256
	maxEvents = 1024
)

// Read reads a profile, in UTF-8 or, after a byte order mark, UTF-16. Its
// errors begin with file and the line at fault.
func Read(file string, in io.Reader) (*Profile, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSize {
		return nil, fmt.Errorf("%s is larger than %d KiB, the most for a profile", file, maxSize>>10)
	}
	// Only the library's parser, and not its decoder, tells where a key stands.
	r := &reader{Profile: &Profile{File: file}, line: 1, seen: map[string]int{}}
	for r.parser.Reset(text); r.parser.NextExpression(); {
		if err := r.expression(r.parser.Expression()); err != nil {
			return nil, err
		}
	}
	if bad, ok := errors.AsType[*unstable.ParserError](r.parser.Error()); ok {
		offset := min(max(cap(text)-cap(bad.Highlight), 0), len(text))
		return nil, r.Errorf(1+bytes.Count(text[:offset], newline), "%s (a profile is TOML in UTF-8, with text in straight quotes, as in duration = \"10s\")", bad.Message)
	} else if err := r.parser.Error(); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if err := r.complete(); err != nil {
		return nil, err
	}
	return r.Profile, nil
}

var newline = []byte("\n")

// reader fills a profile, one expression at a time.
type reader struct {
	*Profile
	parser unstable.Parser
	// line is that of the byte at offset.
	line, offset int
	// table names the table in hand, and seen has the line of each of its keys.
	table         string
	seen          map[string]int
	loads, events int
}

// key returns an expression's dotted key, and moves on to its line.
func (r *reader) key(e *unstable.Node) string {
	var parts []string
	for it := e.Key(); it.Next(); {
		at := max(int(it.Node().Raw.Offset), r.offset)
		r.line, r.offset = r.line+bytes.Count(r.parser.Data()[r.offset:at], newline), at
		parts = append(parts, string(it.Node().Data))
	}
	return strings.Join(parts, ".")
}

func (r *reader) expression(e *unstable.Node) error {
	key := r.key(e)
	if e.Kind == unstable.KeyValue {
		if first := r.seen[key]; first != 0 {
			return r.Errorf(r.line, "%.40q is already set on line %d", key, first)
		}
		r.seen[key] = r.line
		if err := r.set(key, e.Value()); err != nil {
			return r.Errorf(r.line, "%.40q: %w", key, err)
		}
		return nil
	}
	r.table, r.seen = key, map[string]int{}
	switch {
	case e.Kind != unstable.ArrayTable || key != "phase" && key != "phase.load" && key != "phase.event":
		return r.Errorf(r.line, "the only tables are [[phase]], [[phase.load]] and [[phase.event]], each in double brackets")
	case key == "phase":
		r.Phases = append(r.Phases, Phase{Line: r.line})
	case len(r.Phases) == 0:
		return r.Errorf(r.line, "a [[%s]] needs a [[phase]] above it", key)
	case key == "phase.event" && r.events == maxEvents:
		return r.Errorf(r.line, "a profile has %d events at most", maxEvents)
	case key == "phase.event":
		phase := &r.Phases[len(r.Phases)-1]
		phase.Events, r.events = append(phase.Events, Event{Line: r.line}), r.events+1
	case r.loads == maxLoads:
		return r.Errorf(r.line, "a profile has %d loads at most", maxLoads)
	default:
		phase := &r.Phases[len(r.Phases)-1]
		phase.Loads, r.loads = append(phase.Loads, Load{Line: r.line}), r.loads+1
	}
	return nil
}

// set gives a key to the table in hand.
func (r *reader) set(key string, value *unstable.Node) error {
	if len(r.Phases) == 0 {
		if key == "description" {
			return text(&r.Description, value)
		}
		return r.add(&r.Settings, key, value)
	}
	phase := &r.Phases[len(r.Phases)-1]
	if r.table == "phase.event" {
		return r.add(&phase.Events[len(phase.Events)-1].Settings, key, value)
	}
	if r.table == "phase" {
		switch key {
		case "name":
			return name(&phase.Name, value)
		case "unmeasured":
			return mark(&phase.Unmeasured, value)
		case "lab-only":
			return mark(&phase.LabOnly, value)
		}
		return errors.New("a [[phase]] has only name, unmeasured and lab-only; a load's keys go under a [[phase.load]], and the run's at the top")
	}
	load := &phase.Loads[len(phase.Loads)-1]
	switch key {
	case "kind":
		load.KindLine = r.line
		return text(&load.Kind, value)
	case "name":
		return name(&load.Name, value)
	case "canary":
		return mark(&load.Canary, value)
	}
	return r.add(&load.Settings, key, value)
}

func (r *reader) add(into *[]Setting, key string, value *unstable.Node) error {
	s := Setting{Key: key, Line: r.line, List: value.Kind == unstable.Array}
	nodes := []*unstable.Node{value}
	if s.List {
		nodes = nil
		for it := value.Children(); it.Next(); {
			nodes = append(nodes, it.Node())
		}
	}
	for _, node := range nodes {
		if node.Kind == unstable.Array || node.Kind == unstable.InlineTable {
			return errors.New("a value is a text, a number, true, false, or a list of them")
		}
		s.Values = append(s.Values, asFlag(node))
	}
	*into = append(*into, s)
	return nil
}

// asFlag spells a value as it would be typed after a flag.
func asFlag(value *unstable.Node) string {
	s := string(value.Data)
	switch value.Kind {
	case unstable.Integer, unstable.Float:
		s = strings.TrimPrefix(strings.ReplaceAll(s, "_", ""), "+")
		if n, err := strconv.ParseUint(s, 0, 64); err == nil && (strings.HasPrefix(s, "0o") || strings.HasPrefix(s, "0b")) {
			return strconv.FormatUint(n, 10)
		}
	case unstable.DateTime:
		return strings.ToUpper(strings.Replace(s, " ", "T", 1))
	}
	return s
}

func text(into *string, value *unstable.Node) error {
	if value.Kind != unstable.String {
		return errors.New("it takes a text in quotes")
	}
	*into = string(value.Data)
	return nil
}

// nameForm keeps out the characters that join names in "phase/load.key=value".
var nameForm = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN _-]{0,63}$`)

func name(into *string, value *unstable.Node) error {
	if err := text(into, value); err != nil {
		return err
	}
	if !nameForm.MatchString(*into) {
		return errors.New("it takes up to 64 letters, digits, spaces, - and _, and begins with a letter or a digit")
	}
	return nil
}

func mark(into *bool, value *unstable.Node) error {
	if value.Kind != unstable.Bool {
		return errors.New("it takes true or false, without quotes")
	}
	*into = string(value.Data) == "true"
	return nil
}

// complete gives names where there are none, and refuses what lacks a part.
func (p *Profile) complete() error {
	for i := range p.Phases {
		phase := &p.Phases[i]
		if phase.Name == "" {
			phase.Name = fmt.Sprint("phase", i+1)
		}
		if len(phase.Loads) == 0 {
			return p.Errorf(phase.Line, "this phase has no [[phase.load]]")
		}
		if first := slices.IndexFunc(p.Phases[:i], func(other Phase) bool { return other.Name == phase.Name }); first >= 0 {
			return p.Errorf(phase.Line, "the phase on line %d is named %q too", p.Phases[first].Line, phase.Name)
		}
		for j := range phase.Loads {
			load := &phase.Loads[j]
			if load.Kind == "" {
				return p.Errorf(load.Line, `this load has no kind, such as kind = "path"`)
			}
			if load.Name == "" {
				load.Name = load.Kind
			}
			if first := slices.IndexFunc(phase.Loads[:j], func(other Load) bool { return other.Name == load.Name }); first >= 0 {
				return p.Errorf(load.Line, "the load on line %d is named %.64q too: give one of them another name", phase.Loads[first].Line, load.Name)
			}
		}
	}
	if !slices.ContainsFunc(p.Phases, func(phase Phase) bool { return !phase.Unmeasured }) {
		return fmt.Errorf("%s has no [[phase]] to measure", p.File)
	}
	return nil
}
