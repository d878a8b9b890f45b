package userfile

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func text(s string, end error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return errors.Join(err, end)
	}
}

// inFolder moves to a new folder that holds a private file and a link to it.
func inFolder(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("file", []byte("old"), 0o600), os.Symlink("file", "link")); err != nil {
		t.Fatal(err)
	}
}

func wantOnly(t *testing.T, want string) {
	t.Helper()
	content, _ := os.ReadFile("file")
	entries, _ := os.ReadDir(".")
	if info, err := os.Stat("file"); err != nil || info.Mode().Perm() != 0o600 || string(content) != want || len(entries) != 2 {
		t.Errorf("the file holds %q, want %q with its mode kept; the folder has %v", content, want, entries)
	}
}

func TestWriteIsWholeOrNothing(t *testing.T) {
	inFolder(t)
	if Write("link", nil, text(strings.Repeat("x", 1<<16), io.ErrShortWrite)) == nil {
		t.Error("a failure is not reported")
	}
	wantOnly(t, "old")
	if err := Write("link", nil, text("new", nil)); err != nil {
		t.Error(err)
	}
	wantOnly(t, "new")
}

func TestCheckChangesNothing(t *testing.T) {
	inFolder(t)
	for name, good := range map[string]bool{"file": true, "link": true, "fresh": true, "-": true, os.DevNull: true, ".": false, "missing/file": false, "missing/": false, "file/below": false} {
		if err := writable(name); (err == nil) != good || err != nil && !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	wantOnly(t, "old")
}

func TestSame(t *testing.T) {
	inFolder(t)
	for names, want := range map[[2]string]bool{
		{"file", "link"}: true, {"fresh", "./fresh"}: true, {"-", "/dev/stdout"}: true,
		{"file", "fresh"}: false, {"-", "file"}: false, {os.DevNull, os.DevNull}: false,
	} {
		if same(names[0], names[1]) != want {
			t.Errorf("same(%q) is not %v", names, want)
		}
	}
}
