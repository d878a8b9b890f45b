package kerneltest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"ibstress/internal/need"
)

const adapterSource = "testdata/adapter"

// adapterModule returns the virtual adapter's driver for a kernel, and builds it unless the cache has it.
func adapterModule(t *testing.T, k kernel) string {
	sum := sha256.New()
	for _, name := range []string{"Kbuild", "labhca.c"} {
		source, err := os.ReadFile(filepath.Join(adapterSource, name))
		check(t, err)
		sum.Write(source)
	}
	return cached(t, fmt.Sprintf("labhca-%s-%.6x.ko", k.release, sum.Sum(nil)), func(work string) string {
		headers := "linux-headers-" + k.release
		packages := []string{headers}
		depends := run(t, exec.Command("apt-cache", "depends", headers))
		for _, name := range regexp.MustCompile(`Depends: (linux-(?:headers|kbuild)-\S+)`).FindAllSubmatch(depends, -1) {
			packages = append(packages, string(name[1]))
		}
		root, module := download(t, work, packages...), filepath.Join(work, "module")
		check(t, os.CopyFS(module, os.DirFS(adapterSource)))
		// The headers' own Makefile looks for the common ones where they would be installed.
		run(t, exec.Command(need.Program(t, "make"), "-C", filepath.Join(root, "usr/src", headers),
			"-f", onlyMatch(t, root, "usr/src/*-common/Makefile"), "M="+module, "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"))
		return filepath.Join(module, "labhca.ko")
	})
}
