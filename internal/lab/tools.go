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

// C programs reach the fabric through a preloaded library. It is not preloaded into everything
// in a lab: a sanitizer's runtime must come first, and ibsim's library takes over all
// descriptors from 1024 up. So each of the usual tools gets a wrapper, first on PATH.
const (
	binDir = "bin"
	// litterDir notes where ibsim's library will put a sys-<pid> folder, which it
	// leaves behind if its program is killed, as by "saquery | head".
	litterDir = "litter"
	// anyProgram is the wrapper for a program that has none of its own.
	anyProgram = "ibsim-run"
)

var tools = strings.Fields(`check_lft_balance dump_fts dump_lfts dump_mfts ibaddr ibccconfig ibccquery
	ibfindnodesusing ibhosts ibidsverify iblinkinfo ibnetdiscover ibnodes ibping ibportstate ibqueryerrors
	ibroute ibrouters ibstat ibswitches ibsysstat ibtracert osmtest perfquery saquery sminfo smpdump smpquery vendstat`)

// wrapperHead returns a wrapper up to the name of its program.
func (l *Lab) wrapperHead() string {
	lines := []string{"#!/bin/sh", "unset LD_PRELOAD"}
	if l.link == link.Ibsim {
		lines = append(lines,
			"[ -w . ] || cd "+human.ShellQuote(l.box.dir),
			`[ -e sys-$$ ] || ln -sfn "$PWD" `+human.ShellQuote(l.box.path(litterDir))+"/$$")
	}
	env, words := l.network.launcher()
	for _, variable := range env {
		lines = append(lines, "export "+human.ShellQuote(variable))
	}
	run := "exec"
	for _, word := range words {
		run += " " + human.ShellQuote(word)
	}
	return strings.Join(append(lines, run), "\n")
}

func (l *Lab) writeWrappers() error {
	for _, dir := range []string{binDir, litterDir} {
		if err := os.Mkdir(l.box.path(dir), 0o700); err != nil {
			return err
		}
	}
	head := l.wrapperHead()
	scripts := map[string]string{anyProgram: head + ` "${@:-bash}"` + "\n"}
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
		envSocket + "=" + l.SockName(),
		link.EnvHost + "=" + l.Host(),
		envLab + "=" + l.box.dir,
		"PATH=" + l.box.path(binDir) + ":" + cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin"),
	}
	if os.Getenv("IBSIM_SERVER_NAME") != "" {
		env = append(env, "IBSIM_SERVER_NAME=") // or ibsim's library would go to that host
	}
	return env
}

// Command is exec.CommandContext for a command that is to run in the lab.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	if name == anyProgram || slices.Contains(tools, name) {
		if wrapper, err := exec.LookPath(filepath.Join(l.box.path(binDir), name)); err == nil {
			name = wrapper
		}
	}
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), l.Env()...)
	return cmd
}
