package lab_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/internal/need"
)

const envOwner = "IBSTRESS_TEST_OWNER"

func TestMain(m *testing.M) {
	if os.Getenv(envOwner) != "" {
		if err := own(); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// own is a process with a lab, which prints each stage that it reaches and
// stays in the one that envOwner names.
func own() error {
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt)
	reach := func(stage string) {
		fmt.Println(stage)
		if strings.Contains(stage, os.Getenv(envOwner)) {
			_, _ = io.Copy(io.Discard, os.Stdin)
		}
	}
	l, err := lab.Start(context.Background(), lab.Config{Ports: 4, Progress: reach})
	if err != nil {
		return err
	}
	defer l.Close()
	reach("running")
	if os.Getenv(envOwner) == "interrupted" {
		<-interrupt
		return l.Command(context.Background(), "saquery", "-g").Run()
	}
	if err := l.FreezeSM(); err != nil {
		return err
	}
	reach("frozen")
	return nil
}

// startOwner runs own in a process group of its own, as a shell would, until it prints a stage.
func startOwner(t *testing.T, tmp, mode, stage string) *exec.Cmd {
	t.Helper()
	for _, name := range []string{"ibsim", "opensm", "saquery"} {
		need.Program(t, name)
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), envOwner+"="+mode, "TMPDIR="+tmp)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	var said []string
	for lines := bufio.NewScanner(out); lines.Scan(); said = append(said, lines.Text()) {
		if strings.Contains(lines.Text(), stage) {
			return cmd
		}
	}
	t.Fatalf("the owner never reached %q: %q", stage, said)
	return nil
}

// processesOf returns the name, by id, of every other process whose TMPDIR is tmp.
func processesOf(tmp string) map[int]string {
	found := map[int]string{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if env, _ := os.ReadFile(dir + "/environ"); strings.Contains(string(env), "TMPDIR="+tmp+"\x00") {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			name, _ := os.ReadFile(dir + "/comm")
			found[pid] = strings.TrimSpace(string(name))
		}
	}
	return found
}

func checkNothingLeft(t *testing.T, tmp string) {
	t.Helper()
	if files, _ := os.ReadDir(tmp); len(files) > 0 {
		t.Errorf("files left: %v", files)
	}
	if left := processesOf(tmp); len(left) > 0 {
		t.Errorf("processes left: %v", left)
	}
}

func TestKilledOwnerLeavesNothing(t *testing.T) {
	for stage, processes := range map[string]int{"starting the fabric": 3, "discovering": 3, "routes": 4, "running": 4, "frozen": 4} {
		t.Run(stage, func(t *testing.T) {
			t.Parallel()
			tmp := filepath.Join(t.TempDir(), `it's a "$folder"`)
			must(t, os.Mkdir(tmp, 0o700))
			owner := startOwner(t, tmp, stage, stage)
			eventually(t, "all of the lab's processes show", func() bool { return len(processesOf(tmp)) == processes })
			must(t, syscall.Kill(-owner.Process.Pid, syscall.SIGKILL))
			_ = owner.Wait()
			eventually(t, "all is gone", func() bool {
				files, _ := os.ReadDir(tmp)
				return len(files) == 0 && len(processesOf(tmp)) == 0
			})
		})
	}
}

func TestCtrlCSparesTheLab(t *testing.T) {
	tmp := filepath.Join(t.TempDir(), `it's a "$folder"`)
	must(t, os.Mkdir(tmp, 0o700))
	owner := startOwner(t, tmp, "interrupted", "running")
	must(t, syscall.Kill(-owner.Process.Pid, syscall.SIGINT))
	if err := owner.Wait(); err != nil {
		t.Errorf("the SA did not answer after Ctrl-C: %v", err)
	}
	checkNothingLeft(t, tmp)
}

func TestDoneAndClose(t *testing.T) {
	need.Program(t, "ibsim")
	need.Program(t, "opensm")
	for victim, want := range map[string]string{"opensm": "OpenSM ended (signal: killed); its log ends", "ibsim": "ibsim ended"} {
		t.Run(victim, func(t *testing.T) {
			tmp := t.TempDir()
			t.Setenv("TMPDIR", tmp)
			// The lab must outlive the thread that started it.
			started := make(chan error)
			var l *lab.Lab
			go func() {
				runtime.LockOSThread()
				var err error
				l, err = lab.Start(t.Context(), lab.Config{Ports: 2, Link: map[string]string{"ibsim": link.Ibsim}[victim]})
				started <- err
			}()
			must(t, <-started)
			defer l.Close()
			run(t, l, "saquery", "-g")
			must(t, l.Err())

			for pid, name := range processesOf(tmp) {
				if name == victim {
					must(t, syscall.Kill(pid, syscall.SIGKILL))
				}
			}
			select {
			case <-l.Done():
			case <-time.After(30 * time.Second):
			}
			if err := l.Err(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("Err is %v, want %q", err, want)
			}
			must(t, l.Close())
			must(t, l.Close())
			checkNothingLeft(t, tmp)
		})
	}
}
