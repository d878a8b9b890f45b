package human

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Word makes a user's name fit for formats that split at spaces, commas and slashes.
func Word(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || c == '-' || c == '.' {
			return c
		}
		return '_'
	}, name)
}

// DistinctWord is Word for one of some names, such as "rack 1" beside "rack_1":
// where two would come out alike, the one that Word changes is percent-encoded.
func DistinctWord(name string, all []string) string {
	if slices.ContainsFunc(all, func(other string) bool { return other != name && Word(other) == Word(name) }) {
		return url.PathEscape(name)
	}
	return Word(name)
}

// Printable spells out the characters that a terminal would act on, apart from line ends and tabs.
func Printable(text string) string {
	var out strings.Builder
	for _, c := range text {
		if c != '\n' && c != '\t' && (unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}
