// Package hblstub builds, for tests, C libraries that stand in for Gaudi's.
//
// The stub has the devices hbl_0, hbl_1 and mlx5_0, each with four ports, of
// which port 3 is down and port 4 external. It takes its script from the environment:
//
//	HBLSTUB_LOG=FILE             log the arguments of calls
//	HBLSTUB_FAIL="STEP ERRNO N"  fail the step's Nth call, or all for 0; errno 0 is 100 plus the port
//	HBLSTUB_DOWN="PORT N"        take a port down once N objects have been made
//	HBLSTUB_DRAIN="MS N"         hold the numbers of destroyed RTS QPs that long, N at a time
//	HBLSTUB_EMPTY_FIRMWARE       give no version in the query, as the real library does
//	HBLSTUB_NO_DEVICES, HBLSTUB_NO_CONGESTION
//	HBLSTUB_LEAK                 go on counting destroyed QPs
//	HBLSTUB_WRONG                answer queries of CQs and QPs wrongly
package hblstub

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"ibstress/internal/need"
)

//go:embed c
var sources embed.FS

// Variant picks a form of the library.
type Variant struct {
	// Release is the minor number of a shipped release, or 0 for the upstream proposal.
	Release int
	NoEncap bool
}

// Latest is the newest release whose layouts are known.
var Latest = Variant{Release: 21}

// Stub is a built library.
type Stub struct {
	// Library is libhbl, and Verbs the library that it depends on.
	Library, Verbs string
	// Accel is a folder of plain files that stand in for the accel nodes.
	Accel string
	// Dir holds these, and the C sources in c.
	Dir string
}

// compiled has the Verbs and the Library of each variant that has been built.
var compiled = struct {
	sync.Mutex
	files map[Variant][2][]byte
}{files: map[Variant][2][]byte{}}

// Build puts a variant into a temporary folder. Each copy is loaded anew, and so has its own state.
func Build(tb testing.TB, v Variant) Stub {
	tb.Helper()
	dir := tb.TempDir()
	s := Stub{Dir: dir, Accel: dir, Library: filepath.Join(dir, "libhbl.so"), Verbs: filepath.Join(dir, "libverbs.so")}
	if err := os.CopyFS(dir, sources); err != nil {
		tb.Fatal(err)
	}
	for _, node := range []string{"accel0", "accel1"} {
		if err := os.WriteFile(filepath.Join(dir, node), []byte(node), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	compiled.Lock()
	defer compiled.Unlock()
	files, ok := compiled.files[v]
	if !ok {
		s.compileLibraries(tb, v)
	}
	for i, path := range []string{s.Verbs, s.Library} {
		var err error
		if ok {
			err = os.WriteFile(path, files[i], 0o700)
		} else {
			files[i], err = os.ReadFile(path)
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
	compiled.files[v] = files
	return s
}

func (s Stub) compileLibraries(tb testing.TB, v Variant) {
	tb.Helper()
	flags := []string{"-shared", "-fPIC", "-Wl,-Bsymbolic-functions", fmt.Sprint("-DRELEASE=", v.Release)}
	if v.Release > 0 {
		flags = append(flags, "-DPREFIX=hlibv_")
	}
	if v.NoEncap {
		flags = append(flags, "-DNO_ENCAP")
	}
	s.Compile(tb, append(flags, "-Wl,-soname,$ORIGIN/"+filepath.Base(s.Verbs), "-o", s.Verbs, "c/verbs.c")...) // a copy then needs the one beside it
	s.Compile(tb, append(flags, "-o", s.Library, "c/provider.c", s.Verbs)...)
}

// Compile runs the C compiler in the stub's folder.
func (s Stub) Compile(tb testing.TB, args ...string) {
	tb.Helper()
	cc := exec.Command(need.Program(tb, "gcc"), append([]string{"-O2", "-Wall", "-Wextra", "-Werror", "-Ic"}, args...)...)
	cc.Dir = s.Dir
	if out, err := cc.CombinedOutput(); err != nil {
		tb.Fatalf("%v: %v\n%s", cc, err, out)
	}
}

// Fail makes call n of a step fail, counted from the listing of the devices.
func Fail(tb testing.TB, step string, errno syscall.Errno, n int) {
	tb.Setenv("HBLSTUB_FAIL", fmt.Sprint(step, " ", int(errno), " ", n))
}

// Log starts a log, and returns a function that reads its lines.
func Log(tb testing.TB) func() []string {
	path := filepath.Join(tb.TempDir(), "log")
	tb.Setenv("HBLSTUB_LOG", path)
	return func() []string {
		tb.Helper()
		text, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		return strings.Split(strings.TrimSpace(string(text)), "\n")
	}
}
