package kerneltest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ibstress/internal/need"
)

var modules = []string{"crc32_generic", "ib_uverbs", "ib_umad", "rdma_rxe", "dummy", "ib_ipoib"}

// kernel is one of Debian's. Its folder holds the kernel, and in modules/ what to load, in order.
type kernel struct{ release, dir string }

// debianKernel unpacks the package into the user's cache, and never installs it.
func debianKernel(t *testing.T) kernel {
	name := cmp.Or(os.Getenv("IBSTRESS_KERNEL"), "linux-image-amd64")
	depends, err := exec.Command(need.Program(t, "apt-cache"), "depends", name).Output()
	if err != nil || len(depends) == 0 {
		need.Skip(t, "apt knows no package "+name)
	}
	if image := regexp.MustCompile(`Depends: (linux-image-\S+)`).FindSubmatch(depends); image != nil {
		name = string(image[1])
	}
	release, sum := strings.TrimPrefix(name, "linux-image-"), sha256.Sum256([]byte(strings.Join(modules, " ")))
	dir := cached(t, fmt.Sprintf("linux-%s-%.6x", release, sum), func(work string) string { return unpack(t, release, work) })
	return kernel{release, dir}
}

// cached returns a path in the user's cache. If nothing is there, it moves there what build has made in a folder.
func cached(t *testing.T, name string, build func(work string) string) string {
	cache, err := os.UserCacheDir()
	check(t, err)
	path := filepath.Join(cache, "ibstress", name)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	work, err := os.MkdirTemp(filepath.Dir(path), "unpack") //nolint:usetesting // a rename cannot cross file systems
	check(t, err)
	defer os.RemoveAll(work)
	if err := os.Rename(build(work), path); !os.IsExist(err) { // else another run was quicker
		check(t, err)
	}
	return path
}

// download returns a folder in work that has the files of some packages.
func download(t *testing.T, work string, packages ...string) (root string) {
	get := exec.Command("apt-get", append([]string{"download"}, packages...)...)
	get.Dir = work
	if out, err := get.CombinedOutput(); err != nil {
		need.Skip(t, fmt.Sprintf("cannot download %s: %s", packages, out))
	}
	root = filepath.Join(work, "root")
	for _, name := range packages {
		run(t, exec.Command("dpkg", "-x", onlyMatch(t, work, name+"_*.deb"), root))
	}
	return root
}

func unpack(t *testing.T, version, work string) string {
	depmod, modprobe := need.Program(t, "depmod"), need.Program(t, "modprobe")
	root, kept := download(t, work, "linux-image-"+version), filepath.Join(work, "kept")
	if _, err := os.Stat(filepath.Join(root, "lib")); err != nil { // newer packages use /usr/lib
		check(t, os.Symlink("usr/lib", filepath.Join(root, "lib")))
	}
	run(t, exec.Command(depmod, "-b", root, version))
	check(t, os.MkdirAll(filepath.Join(kept, "modules"), 0o755))
	check(t, os.WriteFile(filepath.Join(kept, "kernel"), uncompressed(t, onlyMatch(t, root, "boot/vmlinuz-*")), 0o644))
	plan := run(t, exec.Command(modprobe, append([]string{"-C", os.DevNull, "-d", root, "-S", version, "--show-depends", "-a"}, modules...)...))
	moved := map[string]bool{}
	for _, line := range regexp.MustCompile(`(?m)^insmod (\S+)`).FindAllSubmatch(plan, -1) {
		if path := string(line[1]); !moved[path] {
			moved[path] = true
			check(t, os.Rename(path, filepath.Join(kept, "modules", fmt.Sprintf("%02d-%s", len(moved), filepath.Base(path)))))
		}
	}
	return kept
}

// uncompressed spares the emulator the unpacking of a kernel, if that is in xz's format. QEMU boots either form.
func uncompressed(t *testing.T, path string) []byte {
	const setupSectors, payloadOffset = 0x1f1, 0x248 // in the header of x86's boot protocol
	image, err := os.ReadFile(path)
	check(t, err)
	payload := image[(int(image[setupSectors])+1)*512+int(binary.LittleEndian.Uint32(image[payloadOffset:])):]
	if !bytes.HasPrefix(payload, []byte("\xfd7zXZ")) {
		return image
	}
	xz := exec.Command(need.Program(t, "xz"), "--decompress", "--single-stream")
	xz.Stdin = bytes.NewReader(payload)
	return run(t, xz)
}

func onlyMatch(t *testing.T, dir, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) != 1 {
		t.Fatalf("%s in %s matches %q: %v", pattern, dir, paths, err)
	}
	return paths[0]
}
