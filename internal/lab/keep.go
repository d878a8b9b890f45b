package lab

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// keptFile matches the files of a lab that Config.Keep keeps. guid2mkey holds keys, and is not among them.
var keptFile = regexp.MustCompile(`^(opensm.*\.(conf|log|dump|lst|fdbs|mcfdbs)|ibsim\.log|perf.*\.data|guid2lid|` + netFile + `)$`)

// claimFolder returns where a lab's files will be kept: dir, or if another lab's are there, a new folder in it.
func claimFolder(dir string) (string, error) {
	for n := 1; ; n++ {
		folder := dir
		if n > 1 {
			folder = filepath.Join(dir, fmt.Sprint("lab-", n))
		}
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return "", err
		}
		files, err := os.ReadDir(folder)
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(files, func(f fs.DirEntry) bool { return keptFile.MatchString(f.Name()) }) {
			continue
		}
		// Of labs that start at once, the one that makes this file has the folder.
		claim, err := os.OpenFile(filepath.Join(folder, netFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return folder, claim.Close()
		} else if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
}

// keepFiles copies the lab's files, once its programs have ended.
func (l *Lab) keepFiles() error {
	files, err := os.ReadDir(l.box.dir)
	for _, f := range files {
		if f.Type().IsRegular() && keptFile.MatchString(f.Name()) {
			err = errors.Join(err, keepFile(l.box.path(f.Name()), filepath.Join(l.keep, f.Name())))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot keep the lab's files: %w", err)
	}
	return nil
}

func keepFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if filepath.Base(to) == netFile {
		flags = os.O_WRONLY // the claim
	}
	out, err := os.OpenFile(to, flags, 0o666)
	if err != nil {
		return err
	}
	if ext := filepath.Ext(from); ext == ".conf" || ext == ".log" {
		var text []byte
		if text, err = io.ReadAll(in); err == nil {
			_, err = out.WriteString(redact(string(text)))
		}
	} else {
		_, err = io.Copy(out, in)
	}
	return errors.Join(err, out.Close())
}
