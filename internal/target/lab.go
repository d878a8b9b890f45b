package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/umadio"
)

// LabLink says which simulated fabric a real SM runs on. It is zero on other targets.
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
		return cmp.Or(enclosing, link.Ibsim)
	}
	return ""
}

// CheckLink refuses a link that a running fabric does not have.
func (c Config) CheckLink() error {
	switch enclosing, _ := lab.EnclosingLink(); {
	case c.Name != Ibsim || c.Lab.Link == "" || c.Lab.Link == enclosing:
		return nil
	case enclosing == "":
		return errors.New("--lab-link is for --target lab and for `ibstress lab`, and this ibsim is your own")
	default:
		return fmt.Errorf("this lab has the link %s: give --lab-link %s to `ibstress lab` itself", enclosing, c.Lab.Link)
	}
}

func openLab(ctx context.Context, c Config) (*Target, error) {
	c.Lab.PKey = c.PKey
	l, err := lab.Start(ctx, c.Lab)
	if err != nil {
		return nil, err
	}
	t, err := onLab(l, c)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return t, nil
}

// OnLab returns a target for a running lab, which its Close then ends.
func OnLab(l *lab.Lab) (*Target, error) { return onLab(l, Config{}) }

func onLab(l *lab.Lab, c Config) (*Target, error) {
	over, fallback := l.Link()
	t, err := onSimulator(over, l.LinkDir(), umadio.SimConfig{Socket: l.SockName(), Host: l.Host()}, c)
	if err != nil {
		return nil, err
	}
	t.Name, t.Note = Lab, "a real SM ("+l.Version()+"), "+t.Note
	t.Fabric, t.Disposable = l, true
	t.Fallback = fallback
	return t, nil
}

// onSimulator returns a target on a host of the direct link in a folder, or of an ibsim. Its Note names the fabric.
func onSimulator(over, dir string, sim umadio.SimConfig, c Config) (*Target, error) {
	if over == link.Direct {
		return onDirect(link.Config{Dir: dir, Host: sim.Host, SMLID: c.SMLID, GRH: c.SMGID, Drops: new(link.Drops)})
	}
	sim.SMLID = c.SMLID
	return onIbsim(sim)
}

func onDirect(c link.Config) (*Target, error) {
	view, err := link.Dial(c)
	if err != nil {
		return nil, err
	}
	port := view.Address()
	port.SMLID = cmp.Or(c.SMLID, port.SMLID)
	if !port.Active {
		err := fmt.Errorf("the port of %s in the lab is not active: its cable is out, or no SM has brought it up", c.Host)
		return nil, errors.Join(err, view.Close())
	}
	t := &Target{
		Note: "on ibstress's simulated fabric", Fabric: foreign{}, LabLink: LabLink{Link: link.Direct, Drops: c.Drops},
		Local: Local{Name: c.Host, GUID: port.GUID, Prefix: port.Prefix, LID: port.LID, SMLID: port.SMLID},
		RMPP:  true, CarriesGRH: true, OwnLIDs: true, GRH: c.GRH,
	}
	t.view, t.Reaches = view, view.Reaches
	t.Wiring = view.Wiring()
	t.smLID = func() uint16 { return cmp.Or(c.SMLID, view.Address().SMLID) }
	t.connect = func(int) (Conn, error) {
		withGRH := c
		withGRH.GRH = t.GRH
		return asConn(link.Dial(withGRH))
	}
	t.listen = func() (Conn, error) { return asConn(link.Listen(c)) }
	return t, nil
}
