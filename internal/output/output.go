// Package output writes the files and the summary of a result.
package output

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"ibstress/internal/ui"
	"ibstress/internal/userfile"
	"ibstress/results"
)

// Files names the files to write; empty for none.
type Files struct {
	JSON, Hlog, Bench string
	// Interval is how often a run prints its figures on standard error; 0 for never.
	Interval time.Duration
	// Verbose asks for the whole summary.
	Verbose bool

	// logged says that the run has written Hlog as it went, and logErr how that ended.
	logged bool
	logErr error
}

// Logged notes that the run has written the interval log itself, so that Write only reports err.
func (o *Files) Logged(err error) { o.logged, o.logErr = true, err }

// Outputs returns the files with their kinds.
func (o Files) Outputs() []userfile.Output {
	return []userfile.Output{
		{Name: o.JSON, Kind: userfile.JSON}, {Name: o.Hlog, Kind: userfile.Hlog}, {Name: o.Bench, Kind: userfile.Bench},
	}
}

// Save writes a file, if it has a name. What a partial run shows never replaces an earlier file, but goes beside it.
func Save(name string, partial bool, u *ui.UI, content func(io.Writer) error) error {
	if name == "" {
		return nil
	}
	if beside := userfile.ForPartial(name); partial && beside != name {
		u.Note(fmt.Sprintf("this is partial, so it goes to %s, and %s is still the earlier one", beside, name))
		name = beside
	}
	return userfile.Write(name, u.Stdout, content)
}

// Summary returns where the text for people goes: standard output, unless a file does.
func (o Files) Summary(u *ui.UI) io.Writer {
	if slices.ContainsFunc([]string{o.JSON, o.Hlog, o.Bench}, userfile.IsStdout) {
		return u.Stderr
	}
	return u.Stdout
}

// ErrNotWritten marks a run whose result is whole, but not all where it was asked for.
var ErrNotWritten = errors.New("an output is missing")

// Write writes the files, and then the summary. If one fails it rescues the result.
func (o Files) Write(r *results.Result, u *ui.UI) error {
	errJSON, errLog := Save(o.JSON, r.Partial, u, r.WriteJSON), o.logErr
	if !o.logged {
		errLog = Save(o.Hlog, r.Partial, u, r.WriteHlog)
	}
	errBench := Save(o.Bench, r.Partial, u, r.WriteBench)
	summary := r.WriteText
	if o.Verbose {
		summary = r.WriteVerbose
	}
	err := errors.Join(errJSON, errLog, errBench, WriteSummary(summary, o.Summary(u), u))
	if err != nil && (o.JSON == "" || errJSON != nil) {
		return fmt.Errorf("%w; %s", err, Rescue(r.WriteJSON, u))
	}
	return err
}

// WriteSummary writes the text for people, or else shows it on standard error.
// A reader or a terminal that has gone away is no failure, and a full disk is.
func WriteSummary(write func(io.Writer) error, to io.Writer, u *ui.UI) error {
	err := write(to)
	if err == nil {
		return nil
	}
	_ = write(u.Stderr) // the last place left
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.EIO) {
		return nil
	}
	return fmt.Errorf("cannot write the summary: %w", err)
}

// Rescue keeps a result that could not be written where the user asked: in a
// temporary file, or else on standard error. It says in words where it is.
func Rescue(writeJSON func(io.Writer) error, u *ui.UI) string {
	if f, err := os.CreateTemp("", "ibstress-*.json"); err == nil {
		if errors.Join(writeJSON(f), f.Close()) == nil {
			return "the result is saved in " + f.Name()
		}
		_ = os.Remove(f.Name())
	}
	_ = writeJSON(u.Stderr)
	return "the result is printed above, on standard error"
}
