package kerneltest

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ibstress/internal/need"
)

// extras add files to the guest. A case that needs some appends to it in an init function.
var extras []func(t *testing.T, img image)

const guestProgram = "usr/local/bin/ibstress"

// image is the guest's root folder, before it is packed.
type image struct{ root string }

// write makes a file in the guest.
func (img image) write(t *testing.T, guestPath string, data []byte) {
	t.Helper()
	path := filepath.Join(img.root, guestPath)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o755))
}

// file copies a file of the host into the guest, following links.
func (img image) file(t *testing.T, hostPath, guestPath string) {
	t.Helper()
	data, err := os.ReadFile(hostPath)
	check(t, err)
	img.write(t, guestPath, data)
}

// program copies a program or shared library, and the libraries that it needs.
func (img image) program(t *testing.T, hostPath, guestPath string) {
	t.Helper()
	img.file(t, hostPath, guestPath)
	needed, _ := exec.Command(need.Program(t, "ldd"), hostPath).Output() // it fails on a static program
	for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllSubmatch(needed, -1) {
		img.file(t, string(library[1]), string(library[1]))
	}
}

// build compiles without cgo, as a release is, by the go command given.
func (img image) build(t *testing.T, guestPath, pkg string, command ...string) {
	t.Helper()
	out := filepath.Join(t.TempDir(), "program")
	cmd := exec.Command(need.Program(t, "go"), append(command, "-ldflags=-s", "-o", out, pkg)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	run(t, cmd)
	img.program(t, out, guestPath)
}

// initramfs packs all that the guest needs to run the tests that match pattern.
func (img image) initramfs(t *testing.T, k kernel, pattern string) string {
	check(t, os.CopyFS(filepath.Join(img.root, "modules"), os.DirFS(filepath.Join(k.dir, "modules"))))
	img.file(t, adapterModule(t, k), "modules/labhca.ko")
	for _, dir := range []string{"dev", "proc", "sys"} {
		check(t, os.Mkdir(filepath.Join(img.root, dir), 0o755))
	}
	img.file(t, "testdata/init", "init")
	img.write(t, "pattern", []byte(pattern))
	img.program(t, need.Program(t, "busybox"), "bin/busybox")
	img.program(t, need.Program(t, "rdma"), "usr/local/bin/rdma")
	img.build(t, guestProgram, "ibstress/cmd/ibstress", "build")
	img.build(t, "guest.test", "./guest", "test", "-c")
	for _, add := range extras {
		add(t, img)
	}
	// go test caches a result by the files that the test itself looks at, not its compilers.
	listing(t, "../..")

	cpio := exec.Command(need.Program(t, "cpio"), "--quiet", "-o", "-H", "newc", "-R", "0:0")
	cpio.Dir, cpio.Stdin = img.root, strings.NewReader(listing(t, img.root))
	path := filepath.Join(t.TempDir(), "initramfs")
	check(t, os.WriteFile(path, run(t, cpio), 0o644))
	return path
}

// listing names what is in a folder, a line each, leaving hidden folders out.
func listing(t *testing.T, dir string) string {
	var names strings.Builder
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		names.WriteString(path + "\n")
		return err
	}))
	return names.String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns a command's standard output.
func run(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return out
}
