package userfile

import (
	"errors"
	"io"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most bytes that a saved result, a study or benchmark text may have.
const MaxSize = 1 << 30

// ErrTooLarge refuses input past MaxSize.
var ErrTooLarge = errors.New("it is larger than 1 GiB, the most for saved figures")

// Text returns r as UTF-8, which after a byte order mark it need not be. Past
// MaxSize reading fails with ErrTooLarge; for a file of known size, at once.
func Text(r io.Reader) io.Reader { return TextUpTo(r, MaxSize, ErrTooLarge) }

// TextUpTo is Text with another limit, and the error for what is past it.
func TextUpTo(r io.Reader, size int64, tooLarge error) io.Reader {
	l := &limited{r, size, tooLarge}
	if f, ok := r.(fs.File); ok {
		if info, err := f.Stat(); err == nil && info.Size() > size {
			l.left = -1
		}
	}
	return transform.NewReader(l, unicode.BOMOverride(transform.Nop))
}

type limited struct {
	r    io.Reader
	left int64
	err  error
}

func (l *limited) Read(p []byte) (int, error) {
	if l.left < 0 {
		return 0, l.err
	}
	n, err := l.r.Read(p)
	l.left -= int64(n)
	return n, err
}
