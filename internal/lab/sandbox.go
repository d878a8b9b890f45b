package lab

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A sandbox is a temporary folder and a process group, which both go when the
// owner closes it or dies. Two shells see to that, each waiting for the end of
// a pipe, which the kernel delivers even after SIGKILL:
//
//   - The killer leads the group. Only the owner holds its pipe. A child that
//     is being started holds it too, until after it has joined the group.
//   - The sweeper stands outside the group. The owner and every member hold
//     its pipe, so it removes the folder when nothing can write there any more.
//
// Neither is in the terminal's process group, so Ctrl-C reaches no member.
// Pdeathsig would not do: it fires when the starting thread ends.
type sandbox struct {
	dir             string
	killer, sweeper watchdog
}

const (
	// SIGHUP comes when the owner dies while a member is stopped.
	awaitEnd     = "trap '' HUP INT TERM; read -r _; "
	killerScript = awaitEnd + "kill -KILL 0"
	// Each link in litterDir is named for a process, and leads to its working folder.
	sweeperScript = awaitEnd + `for d in "$1"/` + litterDir + `/*; do rm -rf -- "$d/sys-${d##*/}"; done; rm -rf -- "$1"`
)

// tieScript reads the id of a process, and kills it with all its descendants unless a second line follows.
// Each is stopped first, so that it starts no further child.
const tieScript = `trap '' HUP INT TERM; read -r pid || exit; read -r _ && exit
end() { kill -STOP "$1"; for child in $(cat /proc/"$1"/task/*/children); do end "$child"; done; kill -KILL "$1"; }
end "$pid"`

// StartTied starts a command that ends, with all that it has started, if this process dies before it calls release.
// Unlike the lab's own programs it stays in our process group, so it can read the terminal and gets Ctrl-C.
func StartTied(cmd *exec.Cmd) (release func(), err error) {
	tie, err := startWatchdog(tieScript, "")
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		tie.release()
		return nil, err
	}
	fmt.Fprintln(tie.pipe, cmd.Process.Pid)
	return func() {
		fmt.Fprintln(tie.pipe)
		tie.release()
	}, nil
}

type watchdog struct {
	cmd  *exec.Cmd
	pipe *os.File
}

func startWatchdog(script, dir string) (watchdog, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return watchdog{}, err
	}
	defer r.Close()
	cmd := exec.Command("/bin/sh", "-c", script, "ibstress-lab", dir)
	cmd.Stdin, cmd.Dir, cmd.Env = r, "/", environ()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		w.Close()
		return watchdog{}, err
	}
	return watchdog{cmd, w}, nil
}

// release lets the watchdog do its work, and waits for it.
func (w watchdog) release() {
	w.pipe.Close()
	overdue := time.AfterFunc(10*time.Second, func() { _ = w.cmd.Process.Kill() })
	defer overdue.Stop()
	_ = w.cmd.Wait() // the killer ends by its own signal
}

func newSandbox() (*sandbox, error) {
	dir, err := filepath.Abs(filepath.Join(os.TempDir(), "ibstress-lab-"+strings.ToLower(rand.Text()[:12])))
	if err != nil {
		return nil, err
	}
	s := &sandbox{dir: dir}
	if s.sweeper, err = startWatchdog(sweeperScript, dir); err != nil {
		return nil, err
	}
	if s.killer, err = startWatchdog(killerScript, dir); err != nil {
		s.sweeper.release()
		return nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		_ = s.close()
		return nil, fmt.Errorf("cannot make the lab's folder (TMPDIR says where): %w", err)
	}
	return s, nil
}

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s *sandbox) close() error {
	// The killer's id cannot be reused before release has waited for it.
	_ = syscall.Kill(-s.killer.cmd.Process.Pid, syscall.SIGKILL)
	s.killer.release()
	s.sweeper.release()
	return os.RemoveAll(s.dir)
}

// environ returns our environment and more, without the settings that would
// send a lab's programs to another simulator or break ibsim-run.
func environ(more ...string) []string {
	var env []string
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "IBSIM_") && !strings.HasPrefix(v, "SIM_") && !strings.HasPrefix(v, "LD_PRELOAD=") {
			env = append(env, v)
		}
	}
	return append(env, more...)
}
