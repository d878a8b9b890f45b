package option_test

import (
	"slices"
	"strings"
	"testing"

	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/workload"
)

// normalize returns what the library has parsed, as --name=value flags, then --, then the rest.
func normalize(args []string, options option.List) (words []string, err error) {
	flags, rest, err := options.Parse(args)
	for _, f := range flags {
		words = append(words, "--"+f.Name+"="+f.Text)
	}
	return slices.Concat(words, []string{"--"}, rest), err
}

func TestGetoptForms(t *testing.T) {
	_, options := job.OneLoad(workload.Find("mcm-rereg").New())
	for line, want := range map[string]string{
		"-t100 -Fguids.list":     "--timeout=100 --guids=guids.list --",
		"-cGt 100 -g::":          "--create=true --grh=true --timeout=100 --group=:: --",
		"-t=5 --timeout 6":       "--timeout=5 --timeout=6 --",
		"-F - x -rounds 2 -- -c": "--guids=- --rounds=2 -- x -c",
		"--opensm-arg -P -s3":    "--opensm-arg=-P --sl=3 --",
	} {
		if got, err := normalize(strings.Fields(line), options); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s became %q, %v", line, got, err)
		}
	}
}

func FuzzGetopt(f *testing.F) {
	_, options := job.OneLoad(workload.Find("mcm-rereg").New())
	f.Add("-cGt 100 --json - x -- -j")
	f.Fuzz(func(t *testing.T, line string) {
		once, err := normalize(strings.Split(line, " "), options)
		if err != nil {
			return
		}
		if twice, err := normalize(once, options); err == nil && !slices.Equal(once, twice) {
			t.Errorf("%q became %q, and then %q, %v", line, once, twice, err)
		}
	})
}

func TestHelpAfterAnArgument(t *testing.T) {
	if words, err := (option.List{}).Getopt([]string{"x", "--help"}, false); !slices.Equal(words, []string{"--help"}) {
		t.Errorf("got %q, %v", words, err)
	}
}
