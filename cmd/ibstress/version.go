package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
)

// commit is set by scripts/package, with -ldflags -X.
var commit string

// version names the commit that the program was built from.
var version = sync.OnceValue(func() string {
	if known := cmp.Or(commit, stampedCommit()); known != "" {
		return known
	}
	return cmp.Or(inferredCommit(), "unknown (build with -buildvcs=true to record the commit)")
})

// stampedCommit is what the toolchain recorded: nothing under go run or GOFLAGS=-buildvcs=false.
func stampedCommit() string {
	var revision, dirty string
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			switch {
			case setting.Key == "vcs.revision":
				revision = setting.Value
			case setting.Key == "vcs.modified" && setting.Value == "true":
				dirty = "-dirty"
			}
		}
	}
	return revision + dirty
}

// inferredCommit asks the checkout that the program was built in, if it is
// still there, where its HEAD stood when the program's file was written. It
// cannot know of uncommitted changes, so the answer says what it is.
func inferredCommit() string {
	_, source, _, _ := runtime.Caller(0)
	program, err := os.Stat("/proc/self/exe")
	if err != nil || !filepath.IsAbs(source) {
		return ""
	}
	gitDir := filepath.Join(source, "../../../.git")
	out, err := exec.Command("git", "--git-dir", gitDir, "rev-parse", "--verify", fmt.Sprintf("HEAD@{%d}", program.ModTime().Unix())).CombinedOutput()
	if words := strings.Fields(string(out)); err == nil && len(words) == 1 { // more is a warning that git's log does not reach back
		return words[0] + " (inferred from the checkout)"
	}
	return ""
}
