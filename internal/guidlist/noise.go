package guidlist

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// escapes are a terminal's colours, modes and window titles, which its logs keep.
	escapes = regexp.MustCompile(`\x1b(?:\[[0-9;?]*[a-zA-Z]|\][^\a]*\a)`)

	// promptLine has the prompt, and the first word of the command. A switch's prompt ends in its mode: (config).
	promptLine = regexp.MustCompile(`^(?:\(\S+\) )?(?:[$%]|(\[[^\]"]*[a-zA-Z][^\]"]*\]|[a-zA-Z][\w.@-]*(?::\S*| [~/]\S*| \[[^\]"]*\])?|\S+@\S+ \S+)` +
		`(?: ?\([a-z][^()"]*\))? ?[$#%>])(?:$|\s+(\S*))`)
	// sourceLine begins a warning of the library that discovers a fabric.
	sourceLine = regexp.MustCompile(`^\S+\.c:\d+; `)

	bannerStarts = []string{
		"=~=~=~=", "Script started on ", "Script done on ", "Last login: ", "login as: ", "Using username ",
		"[sudo] password for ",
		"Warning: Permanently added ", "DR path slid ", "ibstress: ", "-I- ",
	}
	bannerEnds    = []string{"'s password:", " closed."}
	warningStarts = []string{"ibwarn: ", "ibpanic: ", "ibdebug: ", "libibverbs: ", "WARNING failed ", "sudo: ",
		"-W- ", "-E- "}

	spreadsheetError = regexp.MustCompile(`^#(?:N/A|REF!|VALUE!|NAME\?|NUM!)`)
)

// passOver counts the line, and reports true, if it is what a terminal or a
// tool puts around the output proper.
func (in *reader) passOver() bool {
	text := in.at.text
	starts := func(s string) bool { return text[0] == s[0] && strings.HasPrefix(text, s) }
	ends := func(s string) bool { return strings.HasSuffix(text, s) && !holdsGUID(text) }
	switch {
	case hasHexPrefix(text):
		return false
	case slices.ContainsFunc(warningStarts, starts) ||
		strings.Contains(text, ":") &&
			(strings.Contains(text, ": iberror: ") || strings.Contains(text, ".c:") && sourceLine.MatchString(text)):
		in.note(&in.toolWarnings, text)
	case slices.ContainsFunc(bannerStarts, starts) || slices.ContainsFunc(bannerEnds, ends) || text == "logout" ||
		text == "exit" || isPrompt(text):
		in.note(&in.passed, text)
	default:
		return false
	}
	return true
}

// isPrompt never takes a GUID with a comment, or a label and a GUID, for a prompt.
func isPrompt(text string) bool {
	// A tool's lines have marks too, but after a quote.
	if i := strings.IndexAny(text, `$#%>"`); i < 0 || text[i] == '"' {
		return false
	}
	m := promptLine.FindStringSubmatch(text)
	if m == nil || holdsGUID(m[1]) || holdsGUID(m[2]) {
		return false
	}
	_, err := ParseGUID(m[1])
	return err != nil
}

// isComment also accepts the fence around text copied from Markdown.
func isComment(text string) bool {
	return strings.HasPrefix(text, "#") && !spreadsheetError.MatchString(text) || text == "```"
}
