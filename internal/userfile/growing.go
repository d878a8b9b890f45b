package userfile

import (
	"errors"
	"io"
	"os"
)

// Growing is a file that is written bit by bit, and can be followed meanwhile.
// Until it is whole it leaves an earlier file of its name alone, and grows beside it.
type Growing struct {
	// Beside is where it grows, if not under its own name.
	Beside string

	name, path string
	to         io.Writer
	file       *os.File // nil for standard output
	err        error
}

// partialSuffix ends the name of a file that grows beside an earlier one.
const partialSuffix = ".partial"

// Grow begins a file. Any error comes from Append and Close.
func Grow(name string, stdout io.Writer) *Growing {
	if IsStdout(name) {
		return &Growing{name: "to standard output", to: stdout}
	}
	g := &Growing{name: name}
	if g.file, g.err = openInPlace(name); g.file == nil && g.err == nil {
		path, info := resolve(name)
		flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
		g.path = path
		if info != nil && info.Size() > 0 {
			g.Beside, path = path+partialSuffix, path+partialSuffix
			_ = os.Remove(path) // what a run that was cut off left; if it stays, the next line fails
		} else if info != nil { // as from mktemp
			flags = os.O_WRONLY
		}
		if g.file, g.err = os.OpenFile(path, flags, 0o666); g.err == nil && g.Beside != "" {
			_ = g.file.Chmod(info.Mode().Perm()) // not every file system has modes
		}
	}
	g.to = g.file
	return g
}

// Append adds text in one write, so that a killed process leaves whole lines. After an error it adds nothing.
func (g *Growing) Append(text string) error {
	if g.err == nil {
		_, g.err = io.WriteString(g.to, text)
	}
	return describe(g.name, g.err)
}

// Close ends the file and, if it is whole and all of it was written, puts it in the earlier one's place.
func (g *Growing) Close(whole bool) error {
	if g.file != nil {
		if g.path != "" && g.err == nil {
			g.err = g.file.Sync()
		}
		g.err = errors.Join(g.err, g.file.Close())
	}
	if g.Beside != "" && whole && g.err == nil {
		g.err = os.Rename(g.Beside, g.path)
	}
	return describe(g.name, g.err)
}
