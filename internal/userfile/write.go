// Package userfile reads the files that a user names within a limit, and writes them whole or not at all.
package userfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Stdout is the name that stands for standard output.
const Stdout = "-"

// resolve returns the file that a name leads to, and what is there; nil if nothing is.
func resolve(name string) (string, fs.FileInfo) {
	info, _ := os.Stat(name)
	if path, err := filepath.EvalSymlinks(name); err == nil && info.Mode().IsRegular() {
		name = path
	}
	return name, info
}

// IsStdout reports whether a name leads to standard output.
func IsStdout(name string) bool { return name == Stdout || descriptor(name) == unix.Stdout }

// descriptor returns the open descriptor that a name such as /dev/stderr or /dev/fd/3
// stands for, or -1. The file behind it is the shell's, and may be a log to append to.
func descriptor(name string) int {
	own, _ := filepath.EvalSymlinks("/proc/self/fd")
	for range 8 {
		dir, _ := filepath.EvalSymlinks(filepath.Dir(name))
		if fd, err := strconv.Atoi(filepath.Base(name)); err == nil && dir == own && dir != "" {
			return fd
		}
		link, err := os.Readlink(name)
		if err != nil {
			break
		}
		name = link
		if !filepath.IsAbs(link) {
			name = filepath.Join(dir, link)
		}
	}
	return -1
}

// openInPlace opens a descriptor, a device or a pipe. It returns nil for any other name.
func openInPlace(name string) (*os.File, error) {
	if fd := descriptor(name); fd >= 0 {
		fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewFile(uintptr(fd), name), err
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return os.OpenFile(name, os.O_WRONLY, 0)
	}
	return nil, nil
}

// same reports whether two names lead to one regular file, or will, or both to standard output.
func same(a, b string) bool {
	if IsStdout(a) || IsStdout(b) {
		return IsStdout(a) && IsStdout(b)
	}
	_, infoA := resolve(a)
	_, infoB := resolve(b)
	if infoA != nil && infoB != nil {
		return infoA.Mode().IsRegular() && os.SameFile(infoA, infoB)
	}
	absA, _ := filepath.Abs(a)
	absB, _ := filepath.Abs(b)
	return absA == absB
}

func temporary(path string) (*os.File, error) {
	name := filepath.Join(filepath.Dir(path), fmt.Sprintf(".ibstress-%08x.tmp", rand.Uint32()))
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// describe names the user's file in an error, and not the temporary one.
func describe(name string, err error) error {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", name, err)
	}
	return nil
}

// writable reports whether Write is likely to work. It changes nothing.
func writable(name string) error {
	if IsStdout(name) {
		return nil
	}
	if fd := descriptor(name); fd >= 0 {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err == nil && flags&unix.O_ACCMODE == unix.O_RDONLY {
			err = unix.EBADF
		}
		return describe(name, err)
	}
	path, info := resolve(name)
	if info != nil && info.IsDir() {
		return describe(name, unix.EISDIR)
	}
	if err := unix.Access(path, unix.W_OK); !errors.Is(err, unix.ENOENT) && (err != nil || !info.Mode().IsRegular()) {
		return describe(name, err)
	}
	f, err := temporary(path)
	if err == nil {
		err = errors.Join(f.Close(), os.Remove(f.Name()))
	}
	return describe(name, err)
}

// Write replaces a regular file, atomically, with what content writes. A device,
// a pipe or an open descriptor is written to directly, and so is stdout.
func Write(name string, stdout io.Writer, content func(io.Writer) error) error {
	if IsStdout(name) {
		return describe("to standard output", fill(stdout, content))
	}
	if f, err := openInPlace(name); err != nil {
		return describe(name, err)
	} else if f != nil {
		return describe(name, errors.Join(fill(f, content), f.Close()))
	}
	path, info := resolve(name)
	f, err := temporary(path)
	if err != nil {
		return describe(name, err)
	}
	if info != nil {
		_ = f.Chmod(info.Mode().Perm()) // not every file system has modes
	}
	if err = errors.Join(fill(f, content), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return describe(name, err)
}

func fill(w io.Writer, content func(io.Writer) error) error {
	buffered := bufio.NewWriter(w)
	if err := content(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}
