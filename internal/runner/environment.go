package runner

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"ibstress/results"
)

// environment describes this process. throttled is throttledPeriods at the start of the run.
func environment(port string, throttled int64) results.Environment {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only for a bad pointer
	return results.Environment{
		Version: Version(), GoVersion: runtime.Version(), Arch: runtime.GOARCH, Port: port,
		Host: unix.ByteSliceToString(system.Nodename[:]), Kernel: unix.ByteSliceToString(system.Release[:]),
		CPUs: runtime.NumCPU(), GOMAXPROCS: runtime.GOMAXPROCS(0), Throttled: throttledPeriods() - throttled,
		PeakRSS: 1024 * number("/proc/self/status", `VmHWM:\s*(\d+)`),
	}
}

// throttledPeriods returns how often a CPU quota has stopped the process's cgroup.
func throttledPeriods() int64 {
	return number(filepath.Join("/sys/fs/cgroup", field("/proc/self/cgroup", `(?m)^0::(.*)`), "cpu.stat"), `nr_throttled (\d+)`)
}

// field returns what a pattern's group matches in a file; nothing if it is not there.
func field(file, pattern string) string {
	text, _ := os.ReadFile(file)
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func number(file, pattern string) int64 {
	n, _ := strconv.ParseInt(field(file, pattern), 10, 64)
	return n
}
