package osmtest

import (
	"fmt"

	"ibstress/internal/human"
	"ibstress/internal/lab"
	"ibstress/internal/sa"
	"ibstress/internal/target"
)

// On returns the subnet of an open target, to which c is connected.
func On(t *target.Target, c *sa.Client) Subnet {
	s := Subnet{
		Client: c, GID: t.Local.GID(t.Local.GUID), LID: t.Local.LID, SMLID: t.Local.SMLID, RMPP: t.RMPP, ViaIbsim: !t.RMPP && !t.Simulated, Guarded: t.Guarded,
		Listen: func() (Listener, error) { return t.Listen() },
	}
	if t.Model != nil {
		s.Cables = t.Model
	} else if t.Console != nil {
		s.Cables = labCables{t.Console}
	}
	return s
}

type labCables struct{ console *lab.Console }

func (c labCables) Unlink(guid uint64) error { return c.change(c.console.Unlink, guid) }
func (c labCables) Relink(guid uint64) error { return c.change(c.console.Relink, guid) }

func (c labCables) change(command func(node string) error, guid uint64) error {
	node, ok := c.console.NodeOf(guid)
	if !ok {
		return fmt.Errorf("the lab has no port %s", human.GUID(guid))
	}
	return command(node)
}
