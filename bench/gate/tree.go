package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// tree is one side: its benchmarks built, and what they have printed.
type tree struct {
	name, dir, binary string
	text              []byte
}

// noBase says why there is nothing to compare with. That is no fault of the working tree.
type noBase string

func (why noBase) Error() string { return string(why) }

// output runs a program in dir, and returns what it printed.
func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", filepath.Base(program), err, text, stderr.Bytes())
	}
	return strings.TrimSpace(string(text)), nil
}

func build(ctx context.Context, name, root, binary string) (*tree, error) {
	dir := filepath.Join(root, "bench")
	if tests, _ := filepath.Glob(filepath.Join(dir, "*_test.go")); len(tests) == 0 {
		return nil, fmt.Errorf("%s has no benchmarks", name)
	}
	// With -trimpath, the packages that did not change are compiled once for both sides.
	if _, err := output(ctx, dir, "go", "test", "-c", "-trimpath", "-vet=off", "-o", binary); err != nil {
		return nil, fmt.Errorf("the benchmarks of %s do not build: %w", name, err)
	}
	return &tree{name: name, dir: dir, binary: binary}, nil
}

// buildBase unpacks a commit in scratch, which leaves the repository as it is, and builds it.
func buildBase(ctx context.Context, root, base, scratch string) (*tree, error) {
	if base == "" {
		changes, err := output(ctx, root, "git", "status", "--porcelain", "--untracked-files=no")
		if err != nil {
			return nil, noBase("this is no git checkout")
		}
		if base = "HEAD"; changes == "" {
			base = "HEAD^"
		}
	}
	commit, err := output(ctx, root, "git", "rev-parse", "--short", "--verify", "--end-of-options", base+"^{commit}")
	switch {
	case err != nil && (strings.HasPrefix(base, "HEAD^") || strings.HasPrefix(base, "HEAD~")):
		return nil, noBase("there is no " + base + ": the history starts here, or the clone is shallow (git fetch --deepen=1)")
	case err != nil:
		return nil, fmt.Errorf("%q names no commit in this clone; if it is shallow, fetch that commit first", base)
	}
	archive, dir := filepath.Join(scratch, "old.tar"), filepath.Join(scratch, "old")
	if err := os.Mkdir(dir, 0o777); err != nil {
		return nil, err
	}
	if _, err := output(ctx, root, "git", "archive", "-o", archive, commit); err != nil {
		return nil, err
	}
	if _, err := output(ctx, dir, "tar", "-xf", archive); err != nil {
		return nil, err
	}
	t, err := build(ctx, commit, dir, filepath.Join(scratch, "old.test"))
	if err != nil {
		return nil, noBase(err.Error())
	}
	return t, nil
}
