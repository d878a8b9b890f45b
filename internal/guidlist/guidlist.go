// Package guidlist reads port GUIDs and fabrics from the files in which users
// hold them: typed lists, spreadsheets, and the output of InfiniBand's tools. It
// refuses what it does not understand, and never skips a GUID without a word.
package guidlist

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ibstress/internal/human"
	"ibstress/internal/topology"
	"ibstress/mad"
)

// MaxGUIDs is the largest number of GUIDs in a list.
const MaxGUIDs = 1 << 20

const maxLine = 64 << 10

// List is what a file held.
type List struct {
	// GUIDs are in the file's order, without repeats. There is at least one.
	GUIDs []uint64
	// Names has the node descriptions that the file gives, by port GUID.
	Names map[uint64]string
	// Warnings are for the user, and begin with the file's name.
	Warnings []string
}

// Read reads a list in any known form. Errors begin with name and, if one line
// is at fault, its number.
func Read(name string, r io.Reader) (List, error) {
	in, err := read(name, r, false)
	switch {
	case err != nil:
		return List{}, err
	case len(in.guids) == 0:
		return List{}, fmt.Errorf("%s: the file holds no port GUIDs", name)
	case in.rounded.count > 0 && !in.exact:
		return List{}, fmt.Errorf("%s:%d: %s %s", name, in.rounded.line, in.rounded.first, roundedAdvice)
	}
	in.report(in.repeats, "repeated GUIDs are used once")
	return List{GUIDs: in.guids, Names: in.names, Warnings: in.warnings}, nil
}

// ReadFabric reads the nodes of a form that names cables, as they stand in the
// file: whether they make a whole fabric is for the caller to check.
func ReadFabric(name string, r io.Reader) (nodes []*topology.Node, warnings []string, err error) {
	in, err := read(name, r, true)
	if err == nil && len(in.nodes) == 0 {
		err = fmt.Errorf("%s: the file names no cables; save the output of ibnetdiscover or iblinkinfo", name)
	}
	return in.nodes, in.warnings, err
}

func read(name string, r io.Reader, wantCables bool) (*reader, error) {
	in := &reader{name: name, wantCables: wantCables, seen: map[uint64]struct{}{}, names: map[uint64]string{}}
	in.lines = bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	in.lines.Buffer(make([]byte, 16<<10), maxLine+len("\r\n"))
	in.lines.Split(splitLines)
	// in.err is the cause of whatever the form's reader made of an early end.
	if err := in.detect()(in); err != nil && in.err == nil {
		return in, fmt.Errorf("%s:%d: %w", name, in.at.number, err)
	}
	in.report(in.passed, human.Plural(in.passed.count, "line")+" of prompts, banners or progress passed over")
	in.report(in.toolWarnings,
		human.Plural(in.toolWarnings.count, "warning")+" of the tool passed over; it may have missed some nodes")
	in.report(in.sharp, human.Plural(in.sharp.count, "SHARP aggregation node")+
		" among the CA ports: these are not hosts, but loads count them as hosts")
	return in, in.err
}

// Write prints GUIDs one to a line, as 0x and 16 digits.
func Write(w io.Writer, guids []uint64) error {
	out := bufio.NewWriter(w)
	for _, guid := range guids {
		fmt.Fprintf(out, "0x%016x\n", guid) // Flush reports any error
	}
	return out.Flush()
}

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (advance int, token []byte, err error) {
	i := bytes.IndexAny(data, "\r\n")
	switch {
	case i < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case i < 0 || data[i] == '\r' && i+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	}
	return i + 1, data[:i], nil
}

type line struct {
	number int
	raw    string
	text   string // raw without white space at its ends
}

// reader hands out a file's lines to the function that knows its form, and
// gathers the GUIDs. That function's errors are about the line in at.
type reader struct {
	name  string
	lines *bufio.Scanner
	read  int    // lines taken from the scanner
	again []line // lines that detect has put back
	at    line
	err   error // why the lines ended early

	wantCables bool
	nodes      []*topology.Node // only if wantCables

	guids                                []uint64
	seen                                 map[uint64]struct{}
	names                                map[uint64]string
	warnings                             []string
	repeats, passed, toolWarnings, sharp tally
	// A spreadsheet keeps 15 digits of a number, and pads it with zeros. One
	// long decimal may end so by chance; all of them do not.
	rounded tally
	exact   bool
}

// next moves to the next line that is neither blank nor passed over.
func (in *reader) next() bool {
	for in.nextLine() {
		if !in.passOver() {
			return true
		}
	}
	return false
}

// nextLine moves to the next line that is not blank.
func (in *reader) nextLine() bool {
	if len(in.again) > 0 {
		in.at, in.again = in.again[0], in.again[1:]
		return true
	}
	for in.err == nil && in.lines.Scan() {
		in.read++
		// Files joined by cat have a byte order mark in the middle.
		raw := strings.TrimPrefix(in.lines.Text(), "\ufeff")
		if len(raw) > maxLine {
			in.err = in.tooLong(in.read)
			break
		}
		raw = strings.ReplaceAll(raw, "\u00a0", " ") // as pasted from a web page
		if strings.Contains(raw, "\x1b") {
			raw = escapes.ReplaceAllString(raw, "")
		}
		if text := strings.TrimSpace(raw); text != "" {
			in.at = line{in.read, raw, text}
			return true
		}
	}
	if err := in.lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		in.err = in.tooLong(in.read + 1)
	} else if err != nil {
		in.err = fmt.Errorf("%s: %w", in.name, err)
	}
	return false
}

func (in *reader) tooLong(number int) error {
	return fmt.Errorf("%s:%d: the line is longer than 64 KiB", in.name, number)
}

func (in *reader) keep(n *topology.Node) error {
	if len(in.nodes) == mad.MaxLID {
		return fmt.Errorf("more than %d nodes, which is all the LIDs of a subnet", mad.MaxLID)
	}
	if in.wantCables {
		in.nodes = append(in.nodes, n)
	}
	return nil
}

var errTooMany = fmt.Errorf("more than %d GUIDs, which is the limit", MaxGUIDs)

// insert adds guid unless it is there already. text holds its node's description, if the file has one.
func (in *reader) insert(guid uint64, text string) (added bool, err error) {
	if _, ok := in.seen[guid]; ok {
		return false, nil
	}
	if len(in.guids) == MaxGUIDs {
		return false, errTooMany
	}
	if topology.IsAggregationNode(text) {
		in.note(&in.sharp, human.GUID(guid))
	}
	in.guids = append(in.guids, guid)
	in.seen[guid] = struct{}{}
	return true, nil
}

// add adds the GUID in text, and notes a repeat.
func (in *reader) add(text string) error {
	guid, err := ParseGUID(text)
	if err != nil {
		return err
	}
	if len(text) > 16 && only(text, decimalDigits) {
		if only(text[15:], "0") {
			in.note(&in.rounded, text)
		} else {
			in.exact = true
		}
	}
	added, err := in.insert(guid, in.at.text)
	if err == nil && !added {
		in.note(&in.repeats, text)
	}
	return err
}

// mention is insert for forms that name a port many times, and its node's description.
func (in *reader) mention(guid uint64, desc string) error {
	_, err := in.insert(guid, desc)
	if desc != "" && in.names[guid] == "" {
		in.names[guid] = strings.Clone(desc) // so that the rest of its line can go
	}
	return err
}

// A tally sums up any number of like cases in one warning.
type tally struct {
	count, line int
	first       string
}

func (in *reader) note(t *tally, what string) {
	t.count++
	if t.count == 1 || in.at.number < t.line {
		t.line, t.first = in.at.number, what
	}
}

func (in *reader) report(t tally, message string) {
	if t.count == 0 {
		return
	}
	more := ""
	if t.count > 1 {
		more = fmt.Sprintf(" and %d more", t.count-1)
	}
	in.warnings = append(in.warnings, fmt.Sprintf("%s:%d: %s: %.60q%s", in.name, t.line, message, t.first, more))
}

func (in *reader) warn(format string, args ...any) {
	in.warnings = append(in.warnings, in.name+": "+fmt.Sprintf(format, args...))
}
