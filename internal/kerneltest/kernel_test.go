package kerneltest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"ibstress/internal/kerneltest/channel"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/need"
)

// TestKernel has a subtest for each test of package guest.
func TestKernel(t *testing.T) {
	if testing.Short() || runtime.GOARCH != "amd64" {
		t.Skip("boots an amd64 virtual machine")
	}
	qemu, kernel, logs := need.Program(t, "qemu-system-x86_64"), debianKernel(t), t.TempDir()
	labtest.Need(t)
	_, pattern, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	img := image{t.TempDir()}
	initrd := img.initramfs(t, kernel, pattern)
	// The guest times its tests by its own clock. A busy host gets all the time that go test allows, less some to report in.
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok {
		var cancel func()
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-20*time.Second))
		defer cancel()
	}
	// With -icount the guest's clock counts its instructions, one a nanosecond, and skips
	// idle time. Timeouts and timers then act the same however busy the host is.
	boot := exec.CommandContext(ctx, qemu, "-accel", "tcg", "-icount", "shift=0,sleep=off", "-m", "768",
		"-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-serial", "file:"+filepath.Join(logs, "console"), "-serial", "file:"+filepath.Join(logs, "tests"),
		"-kernel", filepath.Join(kernel.dir, "kernel"), "-initrd", initrd,
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable no_timer_check cryptomgr.notests init_on_alloc=0")
	boot.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runWithLab(t, boot, &outside{ctx: ctx, dir: t.TempDir(), program: filepath.Join(img.root, guestProgram)})
	console, err := os.ReadFile(filepath.Join(logs, "console"))
	check(t, err)
	output, err := os.ReadFile(filepath.Join(logs, "tests"))
	check(t, err)

	t.Logf("on %s", kernel.release)
	replay(t, output)
	if t.Failed() {
		t.Logf("the guest's console:\n%s", console)
	}
}

// runWithLab runs QEMU, and answers its guest's calls on a lab meanwhile.
func runWithLab(t *testing.T, boot *exec.Cmd, o *outside) {
	host, err := channel.NewHost(o.dir)
	check(t, err)
	boot.Args = append(boot.Args, host.QEMUArgs()...)
	boot.ExtraFiles = []*os.File{host.QEMUFile}
	served := make(chan error)
	go func() { served <- host.Serve(o.answer) }()
	if out, err := boot.CombinedOutput(); err != nil {
		t.Errorf("QEMU: %v\n%s", err, out)
	}
	if err := errors.Join(host.QEMUFile.Close(), <-served, o.close()); err != nil {
		t.Errorf("the guest's lab: %v", err)
	}
}

// replay turns the output of the guest's tests into subtests.
func replay(t *testing.T, output []byte) {
	convert := exec.Command("go", "tool", "test2json")
	convert.Stdin = bytes.NewReader(output)
	var names []string
	texts, ends := map[string]string{}, map[string]string{}
	for line := range bytes.Lines(run(t, convert)) {
		var event struct{ Action, Test, Output string }
		check(t, json.Unmarshal(line, &event))
		name, _, nested := strings.Cut(event.Test, "/")
		switch {
		case event.Action == "output":
			texts[name] += event.Output
		case nested:
		case event.Action == "run":
			names = append(names, name)
		default:
			ends[name] = event.Action
		}
	}
	// The guest's own marks would be taken for this process's.
	marks := regexp.MustCompile(`(?m)^ *=== .*\n|--- `)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Log("\n" + marks.ReplaceAllString(texts[name], ""))
			if ends[name] == "skip" {
				need.Skip(t, "skipped in the guest")
			} else if ends[name] != "pass" {
				t.Fail()
			}
		})
	}
	if ends[""] != "pass" || len(names) == 0 {
		t.Errorf("the guest's tests did not pass:\n%s", texts[""])
	}
}
