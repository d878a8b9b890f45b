package kerneltest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ibstress/internal/need"
)

var modules = []string{"crc32_generic", "ib_uverbs", "ib_umad", "rdma_rxe", "dummy"}

// debianKernel returns a folder that holds vmlinuz, and in modules/ what to
// load, in order. The package is unpacked into the user's cache, never installed.
func debianKernel(t *testing.T) string {
	name := cmp.Or(os.Getenv("IBSTRESS_KERNEL"), "linux-image-amd64")
	depends, err := exec.Command(need.Program(t, "apt-cache"), "depends", name).Output()
	if err != nil || len(depends) == 0 {
		need.Skip(t, "apt knows no package "+name)
	}
	if image := regexp.MustCompile(`Depends: (linux-image-\S+)`).FindSubmatch(depends); image != nil {
		name = string(image[1])
	}
	cache, err := os.UserCacheDir()
	check(t, err)
	dir := filepath.Join(cache, "ibstress", name)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	check(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	work, err := os.MkdirTemp(filepath.Dir(dir), "unpack") //nolint:usetesting // a rename cannot cross file systems
	check(t, err)
	defer os.RemoveAll(work)
	if err := os.Rename(unpack(t, name, work), dir); !os.IsExist(err) { // else another run was quicker
		check(t, err)
	}
	return dir
}

func unpack(t *testing.T, name, work string) string {
	depmod, modprobe := need.Program(t, "depmod"), need.Program(t, "modprobe")
	download := exec.Command("apt-get", "download", name)
	download.Dir = work
	if out, err := download.CombinedOutput(); err != nil {
		need.Skip(t, fmt.Sprintf("cannot download %s: %s", name, out))
	}
	root, kept, version := filepath.Join(work, "root"), filepath.Join(work, "kept"), strings.TrimPrefix(name, "linux-image-")
	run(t, exec.Command("dpkg", "-x", onlyMatch(t, work, "*.deb"), root))
	if _, err := os.Stat(filepath.Join(root, "lib")); err != nil { // newer packages use /usr/lib
		check(t, os.Symlink("usr/lib", filepath.Join(root, "lib")))
	}
	run(t, exec.Command(depmod, "-b", root, version))
	check(t, os.MkdirAll(filepath.Join(kept, "modules"), 0o755))
	check(t, os.Rename(onlyMatch(t, root, "boot/vmlinuz-*"), filepath.Join(kept, "vmlinuz")))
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

func onlyMatch(t *testing.T, dir, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) != 1 {
		t.Fatalf("%s in %s matches %q: %v", pattern, dir, paths, err)
	}
	return paths[0]
}
