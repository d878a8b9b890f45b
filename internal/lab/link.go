package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"ibstress/internal/link"
)

// linkFile, in a lab's folder, names the link that its commands use.
const linkFile = "default-link"

// labLink is how SA requests reach the lab's SMs. It does not change after Start.
type labLink struct {
	// name is link.Direct or link.Ibsim, and fallback why it is not the former although that was the default.
	name, fallback string
	// preload, if there is a library, is the words that run a command with it, under ibsim-run.
	preload []string
	library *link.Library
}

// openLink finds the library. The SMs get it on either link, for its timers and its record of the ports told.
func (l *Lab) openLink(ctx context.Context, c Config) (err error) {
	l.link.name = cmp.Or(c.Link, link.Direct)
	dir, err := link.Create(l.box.dir)
	if err != nil {
		return err
	}
	preload := c.LinkPreload
	if preload == "" {
		l.link.library, err = link.Find(ctx, dir, func() { c.progress("building the direct link's library") })
		if err != nil {
			return cmp.Or(ctx.Err(), l.fallBack(c, err))
		}
		preload = l.link.library.Preload()
	}
	// Only ibsim-run knows where its own library is, and Debian's cannot add it to another.
	const script = `export LD_PRELOAD="$1:$LD_PRELOAD" ` + link.EnvDir + `="$2"; shift 2; exec "$@"`
	l.link.preload = []string{"/bin/sh", "-c", script, "ibstress-lab", preload, dir}
	return nil
}

func (l *Lab) fallBack(c Config, why error) error {
	if c.Link == link.Direct {
		return fmt.Errorf("there is no direct link: %w", why)
	}
	if l.link.name == link.Direct {
		l.link.name, l.link.fallback = link.Ibsim, why.Error()
		c.progress("SA requests go through ibsim, as there is no direct link: %v", why)
	}
	return nil
}

// smCommand prepares an OpenSM, args[0], to run on a host.
func (l *Lab) smCommand(host string, args []string) *exec.Cmd {
	cmd := exec.Command(l.programs.ibsimRun, slices.Concat(l.link.preload, args)...)
	cmd.Env = environ("IBSIM_SOCKNAME="+l.SockName(), "SIM_HOST="+host)
	return cmd
}

// checkLink settles the link once the first SM is up, and lets the lab's commands use it.
func (l *Lab) checkLink(c Config) error {
	if l.link.name == link.Direct {
		if err := link.Try(l.LinkDir()); err != nil {
			if err := l.fallBack(c, err); err != nil {
				return err
			}
		}
	}
	return errors.Join(os.WriteFile(l.box.path(linkFile), []byte(l.link.name), 0o600), l.writeWrappers())
}

func (l *Lab) closeLink() {
	if l.link.library != nil {
		_ = l.link.library.Close()
	}
}

// Link returns the lab's link, and if it has fallen back on ibsim, the reason.
func (l *Lab) Link() (name, fallback string) { return l.link.name, l.link.fallback }

// LinkDir returns the direct link's folder, or "" if OpenSM runs without the library.
func (l *Lab) LinkDir() string { return link.Dir(l.box.dir) }

// EnclosingLink is Link and LinkDir for the lab that this process runs in. The
// name is "" outside a lab, and if IBSIM_SOCKNAME names another simulator.
func EnclosingLink() (name, dir string) {
	lab := os.Getenv(envLab)
	if lab == "" || filepath.Base(lab) != os.Getenv("IBSIM_SOCKNAME") {
		return "", ""
	}
	text, _ := os.ReadFile(filepath.Join(lab, linkFile))
	return string(text), link.Dir(lab)
}
