package runner

import (
	"cmp"
	"runtime/debug"
	"slices"
)

// Version names the commit that ibstress was built from, as the toolchain has
// recorded it. Within another module's program it is the version that one requires.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	if i := slices.IndexFunc(info.Deps, func(m *debug.Module) bool { return m.Path == "ibstress" }); i >= 0 {
		return cmp.Or(info.Deps[i].Replace, info.Deps[i]).Version + ", as a library"
	}
	var revision, dirty string
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = setting.Value
		case setting.Key == "vcs.modified" && setting.Value == "true":
			dirty = "-dirty"
		}
	}
	return cmp.Or(revision+dirty, "unknown (build with -buildvcs=true to record the commit)")
}
