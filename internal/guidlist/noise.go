package guidlist

import (
	"regexp"
	"strings"
)

var (
	// escapes are a terminal's colours, modes and window titles, which its logs keep.
	escapes = regexp.MustCompile(`\x1b(?:\[[0-9;?]*[a-zA-Z]|\][^\a]*\a)`)

	// promptLine has the prompt, and the first word of the command.
	promptLine = regexp.MustCompile(`^(?:\(\S+\) )?(?:[$%]|(\[[^\]"]*[a-zA-Z][^\]"]*\]|[a-zA-Z][\w.@-]*(?::\S*| [~/]\S*| \[[^\]"]*\])?|\S+@\S+ \S+) ?[$#%>])(?:$|\s+(\S*))`)
	bannerLine = regexp.MustCompile(`^(?:=~=~=~=.*PuTTY log|Script (?:started|done) on |Last login: |login as: |Using username |` +
		`\[sudo\] password for |\S+ password:$|(?:logout|exit)$|Connection to \S+ closed|Warning: Permanently added |` +
		`DR path [^>]*-> (?:new|known) |ibstress: |-I- )`)
	warningLine = regexp.MustCompile(`^(?:ib(?:warn|panic|debug): |\S+: iberror: |\S+\.c:\d+; |libibverbs: |WARNING failed |sudo: |-[WE]- )`)

	spreadsheetError = regexp.MustCompile(`^#(?:N/A|REF!|VALUE!|NAME\?|NUM!)`)
)

// passOver counts the line, and reports true, if it is what a terminal or a
// tool puts around the output proper.
func (in *reader) passOver() bool {
	switch text := in.at.text; {
	case hasHexPrefix(text):
		return false
	case warningLine.MatchString(text):
		in.note(&in.toolWarnings, text)
	case bannerLine.MatchString(text) || isPrompt(text):
		in.note(&in.passed, text)
	default:
		return false
	}
	return true
}

// isPrompt never takes a GUID with a comment, or a label and a GUID, for a prompt.
func isPrompt(text string) bool {
	if !strings.ContainsAny(text, "$#%>") {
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
