package guidlist

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A form reads all the lines of one kind of file.
type form func(*reader) error

// maxHead is how many lines of titles may come before a file's form shows.
const maxHead = 100

const howToGetPortGUIDs = "get port GUIDs with `ibstress guids`, `ibnetdiscover -p` or `ibstat -p`"

// A signature is a line that only one tool prints.
type signature struct {
	line *regexp.Regexp
	form form
}

var signatures = func() []signature {
	list := []signature{
		{netFileStart, readNetFile},
		{portsLine, withCabling(readPorts)},
		{localStart, readLocal},
		{linkInfoNode, withCabling(readLinkInfo)},
		{linkInfoLine, withCabling(readLinkInfo)},
		{lstLine, withCabling(readLst)},
		{neighborsLine, withCabling(readNeighbors)},
		{netDumpSwitch, withCabling(readNetDump)},
		{recordStart, withCabling(readRecords)},
		{regexp.MustCompile(`^"?START_[A-Z0-9_]+"?[,;\t]*$`), withCabling(readDBCSV)},
		{regexp.MustCompile(`^(?:Ca|Switch|Rt|Router)\s*:\s*0x[[:xdigit:]]+\s+ports\s`),
			refuse("this is the output of ibhosts or ibnodes, which holds node GUIDs; " + howToGetPortGUIDs)},
		{regexp.MustCompile(`^(?:\w+_routes: Switch|Switch: guid|Switch) 0x[[:xdigit:]]+$|^Multicast mlids \[`),
			refuse("this is a dump of switches' tables, which names no CA; " + howToGetPortGUIDs)},
		{regexp.MustCompile(`(?i)^(?:SwitchName|BlockName)\s*=`),
			refuse("this is Slurm's topology.conf, which has names and no GUIDs or cables; save the output of " +
				"ibnetdiscover")},
		{regexp.MustCompile(`^PK\x03\x04|^\x1f\x{FFFD}`),
			refuse("this is a workbook or a compressed file; save it as CSV, or unpack it")},
	}
	for _, f := range portForms {
		list = append(list, f.signature())
	}
	return list
}()

func refuse(cause string) form {
	return func(in *reader) error {
		in.next()
		return errors.New(cause)
	}
}

// detect reads on until the file's form shows, and puts back the lines that are
// the form's to read. It skips titles only above a header or a tool's output.
func (in *reader) detect() form {
	var head []line
	var table *header
	found, from, separators := form(readPlain), 0, defaultSeparators
	for len(head) < maxHead && in.nextLine() {
		if table == nil && in.passOver() { // in a table, it may be part of a quoted cell
			continue
		}
		text := in.at.text
		if sep, ok := strings.CutPrefix(strings.Trim(in.at.raw, `"`), "sep="); ok && len(sep) == 1 && len(head) == 0 {
			separators = sep
			continue
		}
		h := parseHeader(in.at.raw, separators)
		if h == nil && isComment(text) {
			continue
		}
		head = append(head, in.at)
		for _, s := range signatures {
			if table == nil && s.line.MatchString(text) {
				for _, in.at = range head[:len(head)-1] {
					in.note(&in.passed, in.at.text)
				}
				in.again = head[len(head)-1:]
				return s.form
			}
		}
		if holdsGUID(text) || only(text, decimalDigits) || hasHexPrefix(text) {
			break
		}
		// The last header counts, since a title may be "Port GUIDs". But once
		// a table has begun, no row of it is a title.
		if h != nil && (table == nil || len(table.names) == 1 || from == len(head)-2) {
			table, found, from = h, h.readRows, len(head)-1
		}
	}
	in.again = head[from:]
	return found
}

// scan calls each for all lines but comments. A line that it does not know
// makes it return errUnknown.
func (in *reader) scan(tool string, each func(text string) error) error {
	for in.next() {
		if isComment(in.at.text) {
			continue
		}
		if err := each(in.at.text); errors.Is(err, errUnknown) {
			return in.foreign(tool)
		} else if err != nil {
			return err
		}
	}
	return nil
}

var errUnknown = errors.New("unknown line")

// scanFor is scan for a form whose lines all match one pattern.
func (in *reader) scanFor(tool string, line *regexp.Regexp, each func(match []string) error) error {
	return in.scan(tool, func(text string) error {
		if m := line.FindStringSubmatch(text); m != nil {
			return each(m)
		}
		return errUnknown
	})
}

func (in *reader) foreign(tool string) error {
	return fmt.Errorf("%.60q does not belong in the output of %s, which this file began as", in.at.text, tool)
}
