package osmtest

import (
	"context"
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
	if _, ok := t.Fabric.NodeOf(t.Local.GUID); ok {
		s.Cables = cables{t.Fabric}
	}
	return s
}

type cables struct{ fabric target.Fabric }

func (c cables) Unlink(guid uint64) error { return c.move(lab.Unlink, guid) }
func (c cables) Relink(guid uint64) error { return c.move(lab.Relink, guid) }

func (c cables) move(kind string, guid uint64) error {
	node, ok := c.fabric.NodeOf(guid)
	if !ok {
		return fmt.Errorf("the lab has no port %s", human.GUID(guid))
	}
	_, err := c.fabric.Do(context.Background(), lab.Action{Kind: kind, Node: node}, nil)
	return err
}
