package guidlist

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"ibstress/internal/topology"
)

// In columns that are aligned with spaces, one space or only a wider gap may part them.
const (
	wideGap           = '\n'
	defaultSeparators = ",;\t|\n "
)

// Names of columns, after columnName.
var (
	portColumn   = regexp.MustCompile(`^(?:ib|infiniband|ca|hca|local)?(?:port\d*guids?\d*|guidport\d*)(?:hex|dec)?$`)
	bareColumn   = regexp.MustCompile(`^(?:ib)?guids?(?:hex|dec)?$`)
	nodeColumn   = regexp.MustCompile(`^(?:node|ca|hca|sys(?:tem)?(?:image|img)?)guids?\d?(?:hex|dec)?$`)
	typeColumn   = regexp.MustCompile(`^(?:node|device)?type$`)
	numberColumn = regexp.MustCompile(`^portnum(?:ber)?$`)
	gap          = regexp.MustCompile(`\s{2,}`)
)

// columnName folds case and drops punctuation. It keeps separators, so that a
// row split at the wrong one names no column.
func columnName(cell string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(",;\t|", r) {
			return unicode.ToLower(r)
		}
		return -1
	}, cell)
}

// header is the row that names a table's columns.
type header struct {
	sep   rune
	names []string
	ports []int // the columns of port GUIDs; none if it has only node GUIDs
	buf   *bufio.Reader
}

// parseHeader returns nil unless raw names a column of GUIDs.
func parseHeader(raw, separators string) *header {
	if !strings.Contains(columnName(raw), "guid") {
		return nil
	}
	for _, sep := range separators {
		h := &header{sep: sep}
		cells, err := h.split(raw)
		// "#" may head the row numbers; with more after it, it begins a comment.
		if err != nil || len(cells) == 0 || isComment(cells[0]) && (cells[0] != "#" || h.aligned()) {
			continue
		}
		for _, cell := range cells {
			h.names = append(h.names, columnName(cell))
		}
		h.ports = h.columns(portColumn)
		if h.ports == nil {
			h.ports = h.columns(bareColumn)
			if sep == ' ' { // "GUID" may be half of "Node GUID"
				return nil
			}
		}
		if h.ports != nil || h.columns(nodeColumn) != nil {
			return h
		}
	}
	return nil
}

func (h *header) aligned() bool { return h.sep == ' ' || h.sep == wideGap }

func (h *header) columns(name *regexp.Regexp) (found []int) {
	for i, n := range h.names {
		if name.MatchString(n) {
			found = append(found, i)
		}
	}
	return found
}

// split returns a row's cells, trimmed, without the empty ones at its end.
func (h *header) split(row string) (cells []string, err error) {
	switch {
	case h.sep == ' ':
		cells = strings.Fields(row)
	case h.sep == wideGap:
		cells = gap.Split(strings.TrimSpace(row), -1)
	case !strings.Contains(row, `"`):
		cells = strings.Split(row, string(h.sep))
	default:
		if cells, err = h.splitQuoted(row, false); errors.Is(err, csv.ErrBareQuote) {
			cells, err = h.splitQuoted(row, true)
		}
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, err
}

func (h *header) splitQuoted(row string, lazy bool) ([]string, error) {
	if h.buf == nil {
		h.buf = bufio.NewReader(nil)
	}
	h.buf.Reset(strings.NewReader(strings.TrimRight(row, " ")))
	r := csv.NewReader(h.buf)
	r.Comma, r.LazyQuotes, r.TrimLeadingSpace = h.sep, lazy, h.sep != '\t'
	return r.Read()
}

// row returns the cells of the row that begins on this line, and may go on over
// more lines within quotes.
func (h *header) row(in *reader) ([]string, error) {
	cells, err := h.split(in.at.raw)
	if err != nil {
		start, row := in.at, []byte(in.at.raw)
		for quotes := strings.Count(start.raw, `"`); quotes%2 == 1 && len(row) <= maxLine && in.nextLine(); {
			row = append(append(row, '\n'), in.at.raw...)
			quotes += strings.Count(in.at.raw, `"`)
		}
		in.at = start
		if cells, err = h.split(string(row)); err != nil {
			return nil, errors.New("a quoted cell is not closed, or text follows its closing quote")
		}
	}
	if len(cells) > len(h.names) && !h.spare(cells) || h.aligned() && len(cells) != len(h.names) {
		return nil, fmt.Errorf("the row has %d cells and the header %d, so its columns cannot be told apart",
			len(cells), len(h.names))
	}
	return cells, nil
}

// spare reports whether a row's cells beyond the header are mere notes. They
// are not if a stray separator may have pushed another GUID under the header.
func (h *header) spare(cells []string) bool {
	return len(h.ports) > 0 && !slices.ContainsFunc(cells[h.ports[len(h.ports)-1]+1:], holdsGUID)
}

// readRows reads a spreadsheet, from its header on.
func (h *header) readRows(in *reader) error {
	in.next()
	switch {
	case h.ports == nil:
		return errors.New("the table has node GUIDs but no column of port GUIDs; " + howToGetPortGUIDs)
	case len(h.names) == 1:
		return readPlain(in)
	}
	var commented, notCA tally
	switches := switchFinder{h, h.columns(typeColumn), h.columns(numberColumn), map[uint64]string{}, map[uint64]bool{}}
	for headerText := in.at.text; in.next(); {
		if isComment(in.at.text) && holdsGUID(in.at.text) {
			in.note(&commented, in.at.text)
		}
		// The second skips the rule under a header in a text table.
		if isComment(in.at.text) || only(in.at.text, "-=+|: ") || in.at.text == headerText {
			continue
		}
		cells, err := h.row(in)
		if err != nil {
			return err
		}
		if switches.has(cells) {
			in.note(&notCA, in.at.text)
		} else if err := h.addRow(in, cells); err != nil {
			return err
		}
	}
	in.guids = slices.DeleteFunc(in.guids, func(guid uint64) bool { return switches.found[guid] })
	in.report(commented, "rows that begin with # are left out")
	in.report(notCA, "switches and routers are left out")
	return nil
}

// switchFinder knows the rows of switches and routers: by a column of types, as
// in ibdiagnet's NODES, or by one GUID with several port numbers, as in its PORTS.
type switchFinder struct {
	*header
	types, numbers []int
	numberOf       map[uint64]string
	found          map[uint64]bool // by their numbers, after their first row was taken
}

func (s switchFinder) has(cells []string) bool {
	for _, i := range s.types {
		// Only under "Node Type" can a number be taken for NodeInfo's code.
		if i < len(cells) && cmp.Or(kindOf(cells[i]), topology.CA) != topology.CA &&
			(s.names[i] == "nodetype" || unicode.IsLetter(rune(cells[i][0]))) {
			return true
		}
	}
	if len(s.numbers) != 1 || len(s.ports) != 1 || max(s.numbers[0], s.ports[0]) >= len(cells) {
		return false
	}
	guid, err := ParseGUID(cells[s.ports[0]])
	number := cells[s.numbers[0]]
	if err != nil || number == "" {
		return false
	}
	if first, seen := s.numberOf[guid]; !seen {
		s.numberOf[guid] = strings.Clone(number)
	} else if first != number {
		s.found[guid] = true
	}
	return s.found[guid]
}

func (h *header) addRow(in *reader, cells []string) error {
	total := 0
	for _, column := range h.ports {
		if column < len(cells) {
			n, err := in.addAll(cells[column])
			if err != nil {
				return err
			}
			total += n
		}
	}
	if total == 0 && len(cells) > 0 {
		return fmt.Errorf("the row %.60q has no port GUID in column %d", in.at.text, h.ports[0]+1)
	}
	return nil
}
