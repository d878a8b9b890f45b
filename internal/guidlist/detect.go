package guidlist

import (
	"errors"
	"regexp"
	"strings"
)

// A form reads all the lines of one kind of file.
type form func(*reader) error

// maxHead is how many lines of titles may come before a file's form shows.
const maxHead = 100

const howToGetPortGUIDs = "get port GUIDs with `ibstress guids`, `ibnetdiscover -p` or `ibstat -p`"

// signatures are lines that only one tool prints.
var signatures = []struct {
	line *regexp.Regexp
	form form
}{
	{regexp.MustCompile(`^(?:(?:vendid|devid|sysimgguid|switchguid|h?caguids?|rtguid)\s*=\s*0[xX]|Chassis \d+(?:$| \(guid)|(?:Ca|Hca|Switch|Rt)\s+\d+\s+"|\[\d+\]\s*")`), readNetFile},
	{portsLine, readPorts},
	{regexp.MustCompile(`^NodeRecord dump:`), readNodeRecords},
	{regexp.MustCompile(`^(?:CA\s+'.*'|CA: '.*'|Port GUID:\s*0x\S+)$`), readIbstat},
	{guid2lidLine, readGUID2LID},
	{regexp.MustCompile(`^"?START_[A-Z0-9_]+"?[,;\t]*$`), readDBCSV},
	{regexp.MustCompile(`^(?:Ca|Switch|Rt|Router)\s*:\s*0x[[:xdigit:]]+\s+ports\s`),
		refuse("this is the output of ibhosts or ibnodes, which holds node GUIDs; " + howToGetPortGUIDs)},
	{regexp.MustCompile(`^PK\x03\x04|^\x1f\x{FFFD}`),
		refuse("this is a workbook or a compressed file; save it as CSV, or unpack it")},
}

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
	for len(head) < maxHead && in.next() {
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

var spreadsheetError = regexp.MustCompile(`^#(?:N/A|REF!|VALUE!|NAME\?|NUM!)`)

// isComment also accepts the warnings that tools print among their output, and
// the fence around text copied from Markdown.
func isComment(text string) bool {
	return strings.HasPrefix(text, "#") && !spreadsheetError.MatchString(text) ||
		strings.HasPrefix(text, "ibwarn: ") || text == "```"
}
