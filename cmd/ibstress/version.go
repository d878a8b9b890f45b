package main

import (
	"cmp"
	"runtime/debug"
)

// commit is set by scripts/package, with -ldflags -X, since GOFLAGS=-buildvcs=false
// keeps the toolchain from recording it.
var commit string

// version names the commit that the program was built from.
func version() string {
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
	return cmp.Or(commit, revision+dirty, "unknown (build with -buildvcs=true to record the commit)")
}
