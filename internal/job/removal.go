package job

import (
	"regexp"
	"strings"

	"ibstress/internal/mad"
)

// Removal returns the command that removes this run's temporary groups.
func (s *Session) Removal() string {
	return s.Command("mcm-remove", "-g", mad.MakeGID(s.prefix(), 0).String())
}

// Command returns a shell command that runs ibstress with args on this run's fabric and ports.
func (s *Session) Command(args ...string) string {
	saved := s.Settings.Options.Saved()
	for _, name := range []string{"target", "ca", "port", "pkey", "sm-lid", "sm-gid", "guids"} {
		if value := saved[name]; value != "" && value != "-" {
			args = append(args, "--"+name, value)
		}
	}
	if s.Settings.GRH {
		args = append(args, "-G")
	}
	return ShellLine(append([]string{"ibstress"}, args...))
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellLine joins words so that a shell reads them back as they are.
func ShellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
