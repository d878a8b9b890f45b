package lab

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ibstress/internal/human"
	"ibstress/internal/link"
)

// C programs reach ibsim through a preloaded library. It cannot be preloaded
// into everything in a lab: it takes over all descriptors from 1024 up, any
// program that looks for an InfiniBand device takes a client slot, and Debian's
// ibsim-run complains if LD_PRELOAD is set already. So each of the usual tools
// gets a wrapper, first on PATH.
const (
	binDir = "bin"
	// litterDir notes where the library will put a sys-<pid> folder, which it
	// leaves behind if its program is killed, as by "saquery | head".
	litterDir = "litter"
)

var tools = strings.Fields(`check_lft_balance dump_fts dump_lfts dump_mfts ibaddr ibccconfig ibccquery
	ibfindnodesusing ibhosts ibidsverify iblinkinfo ibnetdiscover ibnodes ibping ibportstate ibqueryerrors
	ibroute ibrouters ibstat ibswitches ibsysstat ibtracert osmtest perfquery saquery sminfo smpdump smpquery vendstat`)

func (l *Lab) writeWrappers() error {
	for _, dir := range []string{binDir, litterDir} {
		if err := os.Mkdir(l.box.path(dir), 0o700); err != nil {
			return err
		}
	}
	head := "#!/bin/sh\nunset LD_PRELOAD\n" +
		"[ -w . ] || cd " + human.ShellQuote(l.box.dir) + "\n" +
		`[ -e sys-$$ ] || ln -sfn "$PWD" ` + human.ShellQuote(l.box.path(litterDir)) + "/$$\n" +
		"exec " + human.ShellQuote(l.programs.ibsimRun)
	scripts := map[string]string{"ibsim-run": head + ` "$@"` + "\n"}
	if l.link.name == link.Direct { // only for these: another program may poll its descriptor, which the link never wakes
		for _, word := range l.link.preload {
			head += " " + human.ShellQuote(word)
		}
	}
	for _, name := range tools {
		if path, err := findProgram(name); err == nil {
			scripts[name] = head + " " + human.ShellQuote(path) + ` "$@"` + "\n"
		}
	}
	// A child forked while a script is open for writing would hold it open,
	// and make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(l.box.path(binDir), name), []byte(script), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// Env returns the variables to add, last, to the environment of a command that
// is to run in the lab. One of them is PATH, which exec.Command does not consult
// for the command itself: Command takes care of both.
func (l *Lab) Env() []string {
	env := []string{
		"IBSIM_SOCKNAME=" + l.SockName(),
		"SIM_HOST=" + l.Host(),
		envLab + "=" + l.box.dir,
		"PATH=" + l.box.path(binDir) + ":" + cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin"),
	}
	if os.Getenv("IBSIM_SERVER_NAME") != "" {
		env = append(env, "IBSIM_SERVER_NAME=") // or C programs would go to that host
	}
	return env
}

// Command is exec.CommandContext for a command that is to run in the lab.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	if name == "ibsim-run" || slices.Contains(tools, name) {
		if wrapper, err := exec.LookPath(filepath.Join(l.box.path(binDir), name)); err == nil {
			name = wrapper
		}
	}
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), l.Env()...)
	return cmd
}
