package inventory

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"ibstress/internal/human"
	"ibstress/internal/userfile"
)

// The limits of a file.
const (
	MaxRecords = 5_000_000
	maxBytes   = 4 << 30
)

var (
	errTooMany  = fmt.Errorf("an inventory may have %s records at most", human.Count(MaxRecords))
	errTooLarge = fmt.Errorf("an inventory may have %d GiB at most", maxBytes>>30)
)

// Load reads the file at path. It counts the records before it keeps any, so
// that too many cost no memory. What a pipe gives waits in a temporary file meanwhile.
func Load(path string) (*Inventory, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	first, again, rest := io.Reader(f), f, io.Reader(bytes.NewReader(nil))
	if info, err := f.Stat(); err == nil && !info.Mode().IsRegular() {
		if again, err = os.CreateTemp("", "ibstress-inventory-"); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		defer again.Close()
		_ = os.Remove(again.Name())
		first, rest = io.TeeReader(f, again), f
	}
	if err := count(first); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return Read(io.MultiReader(io.NewSectionReader(again, 0, maxBytes+1), rest), path)
}

// count refuses too many records. It leaves to Read what does not look like an inventory.
func count(r io.Reader) error {
	const opening, longestGap = "DEFINE_", 100_000
	lines := newLines(r)
	for records, gap := 0, 0; gap < longestGap && lines.Scan(); gap++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > len(opening) && bytes.EqualFold(line[:len(opening)], []byte(opening)) {
			if records, gap = records+1, 0; records > MaxRecords {
				return errTooMany
			}
		}
	}
	if err := lines.Err(); !errors.Is(err, bufio.ErrTooLong) {
		return err
	}
	return nil
}

func newLines(r io.Reader) *bufio.Scanner {
	return bufio.NewScanner(userfile.TextUpTo(r, maxBytes, errTooLarge))
}
