package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"ibstress/engine"
	"ibstress/internal/link"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// network is the fabric that a lab's programs run on: our own, or ibsim.
type network interface {
	// launcher returns the variables that a C program needs to reach it, and the words to put before its name.
	launcher() (env, words []string)
	moveCables(a Action) error
	// forget is told of a program that the lab has killed.
	forget(pid int)
	// isSAOpen reports whether the SM on a host has made its own port active, and answers there.
	isSAOpen(ctx context.Context, host string) (bool, error)
	close()
}

// Files in a lab's folder.
const (
	// netFile has the subnet, and linkFile the name of the lab's link.
	netFile, linkFile = "fabric.net", "lab-link"
	// consoleIn is a FIFO for commands that move cables, and consoleOut has what is said in return.
	consoleIn, consoleOut = "console", "console.out"
)

// startNetwork starts our own fabric, or ibsim if that is wanted or is all that can be had.
func (l *Lab) startNetwork(ctx context.Context, c Config, s *subnet) error {
	l.link = cmp.Or(c.Link, link.Direct)
	if l.link == link.Direct {
		err := l.startDirect(ctx, c, s)
		why, lacking := errors.AsType[noDirectLink](err)
		if !lacking || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if _, missing := findIbsim(); c.Link == link.Direct || missing != nil || c.checkForIbsim() != nil {
			return fmt.Errorf("there is no direct link: %w", why.error)
		}
		l.link, l.fallback = link.Ibsim, why.Error()
		c.progress("the fabric is ibsim's, as there is no direct link: %v", why)
	}
	return l.startIbsim(ctx, c, s)
}

// answers reports whether the SA at the other end of a transport does.
func answers(ctx context.Context, t engine.Transport) (bool, error) {
	client, err := sa.NewClient(t, mad.GID{})
	if err != nil {
		return false, err
	}
	return client.IsOpen(ctx)
}

// noDirectLink is why this machine, or this OpenSM, cannot have our own fabric.
type noDirectLink struct{ error }

// Link returns the lab's link, and if it has fallen back on ibsim, the reason.
func (l *Lab) Link() (name, fallback string) { return l.link, l.fallback }

// LinkDir returns the direct link's folder, which a lab on ibsim does not use.
func (l *Lab) LinkDir() string { return link.Dir(l.box.dir) }

// enclosingDir returns the folder of the lab that this process runs in.
// It is "" outside a lab, and if IBSIM_SOCKNAME names another simulator.
func enclosingDir() string {
	if dir := os.Getenv(envLab); dir != "" && filepath.Base(dir) == os.Getenv(envSocket) {
		return dir
	}
	return ""
}

// EnclosingLink is Link and LinkDir for the lab that this process runs in. The name is "" if there is none.
func EnclosingLink() (name, dir string) {
	lab := enclosingDir()
	if lab == "" {
		return "", ""
	}
	text, _ := os.ReadFile(filepath.Join(lab, linkFile))
	return string(text), link.Dir(lab)
}
