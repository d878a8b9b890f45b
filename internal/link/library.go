package link

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

//go:embed c
var sources embed.FS

// FileName returns the name of the library for an architecture. It changes with the source.
func FileName(arch string) string {
	sum := sha256.New()
	names, _ := fs.Glob(sources, "c/*")
	for _, name := range names {
		text, _ := sources.ReadFile(name)
		sum.Write(text)
	}
	return fmt.Sprintf("link-%s-%x.so", arch, sum.Sum(nil)[:8])
}

// Build compiles the library to path, with a compiler and any flags of its own.
// The file appears whole or not at all.
func Build(ctx context.Context, path string, compiler ...string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(path), "build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.CopyFS(work, sources); err != nil {
		return err
	}
	files, _ := fs.Glob(sources, "c/*.c")
	flags := strings.Fields("-std=gnu11 -O2 -Wall -Wextra -shared -fPIC -fvisibility=hidden -pthread -o link.so")
	cc := exec.CommandContext(ctx, compiler[0], slices.Concat(compiler[1:], flags, files, []string{"-ldl"})...)
	cc.Dir = work
	if out, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %s", compiler[0], cmp.Or(firstError(out), err.Error()))
	}
	return os.Rename(filepath.Join(work, "link.so"), path)
}

func firstError(out []byte) string {
	for line := range bytes.Lines(out) {
		if bytes.Contains(bytes.ToLower(line), []byte("error")) {
			return string(bytes.TrimSpace(line))
		}
	}
	return ""
}

// Library is the built library.
type Library struct {
	file *os.File
}

// Find returns the library that came with the program or is in the user's cache.
// If there is none that loads, it builds one: in the cache, or failing that in spare.
func Find(ctx context.Context, spare string, building func()) (*Library, error) {
	name := FileName(runtime.GOARCH)
	var folders, writable []string
	if program, err := os.Executable(); err == nil {
		folders = append(folders, filepath.Join(program, "../../lib/ibstress"))
	}
	if cache, err := os.UserCacheDir(); err == nil {
		writable = append(writable, filepath.Join(cache, "ibstress"))
	}
	for _, folder := range append(folders, writable...) {
		if l, err := Open(ctx, filepath.Join(folder, name)); err == nil {
			return l, nil
		}
	}
	compiler := strings.Fields(os.Getenv("CC"))
	if len(compiler) == 0 {
		compiler = []string{"cc"}
	}
	path, err := exec.LookPath(compiler[0])
	if err != nil {
		return nil, fmt.Errorf("its library is not installed, and there is no C compiler %q to build it (sudo apt install gcc libc6-dev)", compiler[0])
	}
	compiler[0], _ = filepath.Abs(path)
	building()
	for _, folder := range append(writable, spare) {
		var l *Library
		path := filepath.Join(folder, name)
		if err = Build(ctx, path, compiler...); err == nil {
			if l, err = Open(ctx, path); err == nil {
				return l, nil
			}
		}
	}
	return nil, fmt.Errorf("its library cannot be built: %w", err)
}

// Open returns the library at path, once a shell has shown that it loads: one
// that is damaged, or made for a newer libc, would keep OpenSM from starting.
func Open(ctx context.Context, path string) (*Library, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	l := &Library{file}
	try := exec.CommandContext(ctx, "/bin/sh", "-c", ":")
	try.Env = []string{"LD_PRELOAD=" + l.Preload()}
	if out, err := try.CombinedOutput(); err != nil || len(out) > 0 {
		_ = file.Close()
		return nil, fmt.Errorf("%s does not load: %s", path, cmp.Or(string(bytes.TrimSpace(out)), fmt.Sprint(err)))
	}
	return l, nil
}

// Preload returns the library's entry for LD_PRELOAD, which holds until Close.
func (l *Library) Preload() string {
	if path := l.file.Name(); filepath.IsAbs(path) && !strings.ContainsAny(path, " :$") { // LD_PRELOAD has no quoting
		return path
	}
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), l.file.Fd())
}

// Probe reports why a program would not use the library that preload names, if it would not. It runs it with --version.
func Probe(ctx context.Context, program, preload string, env []string) error {
	cmd := exec.CommandContext(ctx, program, "--version")
	cmd.Env = append(slices.Clone(env), "LD_PRELOAD="+preload, "IBSTRESS_LINK_PROBE=1")
	if out, _ := cmd.Output(); !bytes.Contains(out, []byte("the direct link is loaded")) {
		return errors.New("OpenSM has not loaded its library, as happens if a wrapper sets LD_PRELOAD or libibumad is linked in statically")
	}
	return nil
}

// Close releases the library's file.
func (l *Library) Close() error { return l.file.Close() }
