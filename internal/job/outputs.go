package job

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"ibstress/internal/option"
	"ibstress/internal/outfile"
	"ibstress/results"
)

// Outputs names the files to write; empty for none.
type Outputs struct{ JSON, Hlog, Bench string }

func (o *Outputs) options() []option.Option {
	return []option.Option{
		{Name: "json", Arg: "FILE", Unsaved: true, Usage: "save the result; - is standard output, and {rank} the rank", Parse: option.Text(&o.JSON)},
		{Name: "hlog", Arg: "FILE", Unsaved: true, Usage: "write an HdrHistogram interval log", Parse: option.Text(&o.Hlog)},
		{Name: "bench", Arg: "FILE", Unsaved: true, Usage: "write Go benchmark lines, for benchstat", Parse: option.Text(&o.Bench)},
	}
}

const rankMark = "{rank}"

// FileName returns a file's name with the rank filled in.
func (s Shard) FileName(name string) string {
	return strings.ReplaceAll(name, rankMark, strconv.Itoa(s.Rank))
}

// check fills in the rank, and refuses files that cannot be written or would overwrite another.
func (o *Outputs) check(shard Shard, inputs ...string) error {
	taken := slices.DeleteFunc(inputs, func(name string) bool { return name == "" || name == "-" })
	for _, name := range []*string{&o.JSON, &o.Hlog, &o.Bench} {
		if *name == "" {
			continue
		}
		if shard.launched && shard.Of > 1 && !outfile.IsStdout(*name) && !strings.Contains(*name, rankMark) {
			return fmt.Errorf("all %d ranks would write %s: put %s in its name", shard.Of, *name, rankMark)
		}
		*name = shard.FileName(*name)
		if slices.ContainsFunc(taken, func(other string) bool { return outfile.Same(*name, other) }) {
			return fmt.Errorf("%s is named twice, and one use would overwrite the other", *name)
		}
		if err := outfile.Check(*name); err != nil {
			return err
		}
		taken = append(taken, *name)
	}
	return nil
}

// Summary returns where the text for people goes: standard output, unless a file does.
func (o Outputs) Summary(ui *UI) io.Writer {
	if slices.ContainsFunc([]string{o.JSON, o.Hlog, o.Bench}, outfile.IsStdout) {
		return ui.Stderr
	}
	return ui.Stdout
}

// Write writes the files, and then the summary. If one fails it rescues the result.
func (o Outputs) Write(r *results.Result, ui *UI) error {
	var errs []error
	for _, file := range []struct {
		name    string
		content func(io.Writer) error
	}{{o.JSON, r.WriteJSON}, {o.Hlog, r.WriteHlog}, {o.Bench, r.WriteBench}} {
		if file.name != "" {
			errs = append(errs, outfile.Write(file.name, ui.Stdout, file.content))
		}
	}
	if r.WriteText(o.Summary(ui)) != nil {
		_ = r.WriteText(ui.Stderr) // the last place left
	}
	err := errors.Join(errs...)
	if err != nil && (o.JSON == "" || errs[0] != nil) {
		return fmt.Errorf("%w; %s", err, Rescue(r.WriteJSON, ui))
	}
	return err
}

// Rescue keeps a result that could not be written where the user asked: in a
// temporary file, or else on standard error. It says in words where it is.
func Rescue(writeJSON func(io.Writer) error, ui *UI) string {
	if f, err := os.CreateTemp("", "ibstress-*.json"); err == nil {
		if errors.Join(writeJSON(f), f.Close()) == nil {
			return "the result is saved in " + f.Name()
		}
		_ = os.Remove(f.Name())
	}
	_ = writeJSON(ui.Stderr)
	return "the result is printed above, on standard error"
}
