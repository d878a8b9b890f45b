package target

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"ibstress/internal/lab"
	"ibstress/internal/link"
)

// LabLink is how a target's requests reach an SM on ibsim. It is zero on other targets.
type LabLink struct {
	// Link is link.Direct or link.Ibsim, and Fallback why a lab has the latter although nobody asked for it.
	Link, Fallback string
	// Drops counts what the direct link had no room for, since the target was opened.
	Drops *link.Drops
}

// PlannedLink returns the link that the target will have unless a new lab must fall back on ibsim, or "" if it has none.
func (c Config) PlannedLink() string {
	switch c.Name {
	case Lab:
		return cmp.Or(c.Lab.Link, link.Direct)
	case Ibsim:
		enclosing, _ := lab.EnclosingLink()
		return cmp.Or(c.Lab.Link, enclosing, link.Ibsim)
	}
	return ""
}

// CheckLink refuses a link for a simulator that is no lab.
func (c Config) CheckLink() error {
	if enclosing, _ := lab.EnclosingLink(); c.Name == Ibsim && c.Lab.Link != "" && enclosing == "" {
		return errors.New("--lab-link is for --target lab and for commands in `ibstress lab`, and this ibsim is your own")
	}
	return nil
}

// takeTurn makes the runs that use a lab's direct link read their port one after another,
// until unlock: that is all that they need of ibsim, which refuses more than nine clients at once.
func takeTurn() (unlock func()) {
	_, dir := lab.EnclosingLink()
	folder, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	_ = unix.Flock(int(folder.Fd()), unix.LOCK_EX)
	return func() { _ = folder.Close() }
}

// useEnclosingLink turns a target to the direct link of the lab that it runs in, if that is planned and can be had.
func (t *Target) useEnclosingLink(c Config) error {
	if c.PlannedLink() != link.Direct {
		return nil
	}
	_, dir := lab.EnclosingLink()
	switch err := link.Try(dir); {
	case err == nil:
		t.useDirect(dir, c)
	case c.Lab.Link == link.Direct:
		return fmt.Errorf("there is no direct link: %w", err)
	default:
		t.Fallback = err.Error()
	}
	return nil
}

// useDirect turns a target on ibsim to the direct link in a folder.
func (t *Target) useDirect(dir string, c Config) {
	t.Link, t.Drops, t.GRH = link.Direct, new(link.Drops), c.SMGID
	t.Note += ", over the direct link"
	t.RMPP, t.CarriesGRH, t.OwnLIDs = true, true, true
	dial := func(listen bool) (Conn, error) {
		return asConn(link.Dial(link.Config{
			Dir: dir, LID: t.Local.LID, GID: t.Local.GID(t.Local.GUID), SMLID: c.SMLID, GRH: t.GRH, Listen: listen, Drops: t.Drops,
		}))
	}
	t.connect = func(int) (Conn, error) { return dial(false) }
	t.listen = func() (Conn, error) { return dial(true) }
}
