package lab

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	keyForm = regexp.MustCompile(`^[A-Za-z]\w*$`)
	// outputKey goes by the name, so that it also holds for the keys of a vendor's build.
	outputKey = regexp.MustCompile(`(?i)(_file|_file_?name|_dir|_path|_config|_script|_cmd)$|plugin|^console|^daemon$`)
	// secretName is the end of the name of an option whose value is a key.
	secretName = regexp.MustCompile(`_key(_seed)?\b`)
	secret     = regexp.MustCompile(`(?im)((?:_key|\b(?:sm|cc) key)(?:_seed)?\b"?[\t .=<:]+)(?:0x)?[[:xdigit:]]+\b`)
)

// hidden stands in for the value of a key.
const hidden = "(hidden)"

func isSecret(option string) bool { return secretName.MatchString(option) }

// redact hides the keys in OpenSM's options and log.
func redact(text string) string { return secret.ReplaceAllString(text, "${1}"+hidden) }

// SMOption is a line of opensm.conf that the user has given, as KEY=VALUE.
type SMOption string

func (o SMOption) line() confLine {
	key, value, _ := strings.Cut(string(o), "=")
	return confLine{strings.TrimSpace(key), strings.TrimSpace(value)}
}

// Check refuses what is no line of opensm.conf. Its error does not repeat the value, which may be a key.
func (o SMOption) Check() error {
	switch line := o.line(); {
	case !keyForm.MatchString(line.key) || line.value == "":
		return errors.New("it takes KEY=VALUE, such as max_msg_fifo_timeout=1000")
	case strings.ContainsFunc(line.value, func(r rune) bool { return r < ' ' && r != '\t' || r == '#' }) || len(o) > maxConfLine:
		return fmt.Errorf("%.60s: opensm.conf takes one line of up to %d bytes, without a #", line.key, maxConfLine)
	}
	return nil
}

const maxConfLine = 1000

// Redacted returns the option as a result may hold it.
func (o SMOption) Redacted() string {
	if key := o.line().key; isSecret(key) {
		return key + "=" + hidden
	}
	return string(o)
}

// InProfile returns the option as a profile in dir means it. It refuses one that only the command line may give.
func (o SMOption) InProfile(dir string) (string, error) {
	switch line := o.line(); {
	case line.isOutput():
		return "", fmt.Errorf("a profile may not set %.60s, which has OpenSM run code, write a file or take commands; only the command line can", line.key)
	case slices.Contains(inputKeys, line.key) && line.value != "" && !filepath.IsAbs(line.value):
		return line.key + "=" + filepath.Join(dir, line.value), nil
	}
	return string(o), nil
}

// switchKeys are named like files, and take TRUE or FALSE.
var switchKeys = []string{"honor_guid2lid_file", "accum_log_file"}

func (line confLine) isOutput() bool {
	return outputKey.MatchString(line.key) && !slices.Contains(inputKeys, line.key) && !slices.Contains(switchKeys, line.key)
}

// typed returns the option's line, given the keys that OpenSM knows.
func (o SMOption) typed(known confLines) (confLine, error) {
	line := o.line()
	if err := o.Check(); err != nil {
		return line, err
	}
	switch known.get(line.key) {
	case "":
		return line, fmt.Errorf("this OpenSM has no option %.60q; opensm -c FILE lists those that it has", line.key)
	case "TRUE", "FALSE": // OpenSM takes all but TRUE for FALSE, without a word
		on, err := strconv.ParseBool(strings.ToLower(line.value))
		if err != nil {
			return line, fmt.Errorf("%s takes TRUE or FALSE", line.key)
		}
		line.value = strings.ToUpper(strconv.FormatBool(on))
	}
	return line, nil
}
