package target

import (
	"cmp"
	"errors"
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

// enclosingLink returns the folder of the direct link if a run in a lab is to use it. Such runs
// need one of ibsim's few client slots only to read their port, and take turns until unlock.
func (c Config) enclosingLink() (dir string, unlock func(), err error) {
	if c.PlannedLink() != link.Direct {
		return "", func() {}, nil
	}
	if _, dir = lab.EnclosingLink(); dir == "" {
		return "", nil, errors.New("there is no direct link: this lab's OpenSM runs without its library")
	}
	folder, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	_ = unix.Flock(int(folder.Fd()), unix.LOCK_EX) // without it, more than nine at once are refused
	return dir, func() { _ = folder.Close() }, nil
}

// useDirect turns a target on ibsim to the direct link in a folder.
func (t *Target) useDirect(dir string, c Config) {
	t.Link, t.Drops, t.GRH = link.Direct, new(link.Drops), c.SMGID
	t.RMPP, t.CarriesGRH, t.OwnLIDs = true, true, true
	dial := func(listen bool) (Conn, error) {
		return asConn(link.Dial(link.Config{
			Dir: dir, LID: t.Local.LID, GID: t.Local.GID(t.Local.GUID), SMLID: c.SMLID, GRH: t.GRH, Listen: listen, Drops: t.Drops,
		}))
	}
	t.connect = func(int) (Conn, error) { return dial(false) }
	t.listen = func() (Conn, error) { return dial(true) }
}
