package userfile

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
)

// Kind is a kind of file that ibstress writes, known by how it begins.
type Kind struct {
	name string
	head *regexp.Regexp
}

// The kinds.
var (
	JSON      = Kind{"a result from --json", regexp.MustCompile(`(?s)^\s*\{.*"(format_version|target_note)"`)}
	Hlog      = Kind{"an interval log", regexp.MustCompile(`^#\[`)}
	Bench     = Kind{"benchmark text", regexp.MustCompile(`(?m)^(Benchmark|Unit )`)}
	Page      = Kind{"a report", regexp.MustCompile(`<title>ibstress`)}
	JUnit     = Kind{"JUnit XML", regexp.MustCompile(`<testsuite`)}
	Inventory = Kind{"an inventory", regexp.MustCompile(`(?m)^DEFINE_`)}
	CheckLog  = Kind{"a log of osmtest", regexp.MustCompile(`(?m)^( +run +)?osmtest on `)}
	QoSTables = Kind{"QoS tables", regexp.MustCompile(`(?m)^(VLArb|SL2VL)`)}
)

// Output is a file that a command will write. One without a name is not asked for.
type Output struct {
	Name string
	Kind Kind
}

// CheckOutputs refuses outputs that cannot be written, or would replace an
// input, each other, or a file of another kind. It changes nothing.
func CheckOutputs(inputs []string, outputs ...Output) error {
	taken := slices.DeleteFunc(slices.Clone(inputs), func(name string) bool { return name == "" || name == Stdout })
	for _, o := range outputs {
		if o.Name == "" {
			continue
		}
		if slices.ContainsFunc(taken, func(other string) bool { return same(o.Name, other) }) {
			return fmt.Errorf("%s is named twice, and one use would overwrite the other", o.Name)
		}
		if err := writable(o.Name); err != nil {
			return err
		}
		if hasContent(o.Name) && !o.Kind.head.Match(head(o.Name)) {
			return fmt.Errorf("%s exists and is not %s, so it is not replaced: name another file, or remove it",
				o.Name, o.Kind.name)
		}
		taken = append(taken, o.Name)
	}
	return nil
}

// hasContent reports whether Write would replace a file that holds something.
func hasContent(name string) bool {
	_, info := resolve(name)
	return name != Stdout && descriptor(name) < 0 && info != nil && info.Mode().IsRegular() && info.Size() > 0
}

// head returns the beginning of a file; nothing if it cannot be read.
func head(name string) []byte {
	f, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(Text(f), 64<<10))
	return text
}

// ForPartial returns where to write what a run that was cut short has to show: beside an earlier file, and not over it.
func ForPartial(name string) string {
	if hasContent(name) {
		return name + partialSuffix
	}
	return name
}
