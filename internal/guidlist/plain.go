package guidlist

import (
	"fmt"
	"strings"
	"unicode"
)

// readPlain reads a typed list: on each line, GUIDs and then perhaps a label.
func readPlain(in *reader) error {
	var several tally
	for in.next() {
		if isComment(in.at.text) {
			continue
		}
		n, err := in.addAll(in.at.text)
		if err != nil {
			return err
		}
		if n > 1 {
			in.note(&several, in.at.text)
		}
	}
	in.report(several, "every GUID on a line is taken for a port's")
	return nil
}

func isSeparator(r rune) bool {
	if '0' <= r && r <= '9' || 'a' <= r && r <= 'z' { // nearly all
		return false
	}
	return r == ',' || r == ';' || r == '|' || r == '"' || r == '\'' || r == '=' || unicode.IsSpace(r)
}

// addAll adds the GUIDs in a line or a cell, and returns how many there were.
func (in *reader) addAll(text string) (n int, err error) {
	if i := strings.IndexByte(text, '#'); i > 0 {
		text = text[:i]
	}
	if strings.Contains(text, "+") {
		// With a decimal comma, the number would fall apart below.
		if rounded := scientific.FindString(text); rounded != "" {
			return 0, fmt.Errorf("%.60q %s", rounded, roundedAdvice)
		}
	}
	first, labelled := "", false
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		switch {
		case first == "":
			if strings.HasPrefix(word, "#") && !spreadsheetError.MatchString(word) {
				return 0, nil // a comment that a spreadsheet has quoted
			}
			first = word
			if err := in.add(word); err != nil {
				if !holdsGUID(word) && holdsGUID(text) {
					err = fmt.Errorf("%w; %s", err, columnAdvice)
				}
				return 0, err
			}
			n++
		case !holdsGUID(first) && (!hasHexPrefix(first) || holdsGUID(word)):
			return 0, unclear(first)
		case holdsGUID(word):
			if err := in.add(word); err != nil {
				return 0, err
			}
			n++
		case !labelled && (hasHexPrefix(word) || only(word, decimalDigits)):
			return 0, unclear(word)
		default:
			labelled = true
		}
	}
	return n, nil
}

const columnAdvice = `put one GUID at the start of each line, or add a header that names a column "Port GUID"`

func unclear(word string) error {
	return fmt.Errorf("cannot tell whether %.60q is a GUID; %s", word, columnAdvice)
}
