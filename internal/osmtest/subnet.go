package osmtest

import (
	"ibstress/internal/sa"
	"ibstress/internal/target"
	"ibstress/mad"
)

// Subnet is the SA under test, as seen from the local port.
type Subnet struct {
	*sa.Client
	GID        mad.GID
	LID, SMLID uint16
	// RMPP, Guarded, Simulated, Listen and Fabric are the target's.
	RMPP, Guarded, Simulated bool
	Listen                   func() (target.Conn, error)
	Fabric                   target.Fabric
	// ViaIbsim says that the SM gets its requests from ibsim's library.
	ViaIbsim bool
	// OnIbsim says that ibsim simulates the fabric, whatever the link.
	OnIbsim bool
	// Limited says that the local port is a limited member, from which the SA hides most of the fabric.
	Limited bool
}

// inLab reports whether ibstress has made the fabric: it is a lab, or the model.
func (s *Subnet) inLab() bool {
	_, ours := s.Fabric.NodeOf(s.GID.GUID())
	return ours
}

// On returns the subnet of an open target, to which c is connected.
func On(t *target.Target, c *sa.Client) Subnet {
	return Subnet{
		Client: c, GID: t.Local.GID(t.Local.GUID), LID: t.Local.LID, SMLID: t.Local.SMLID,
		RMPP: t.RMPP, Guarded: t.Guarded, Simulated: t.Simulated, Listen: t.Listen, Fabric: t.Fabric,
		ViaIbsim: !t.RMPP && !t.Simulated, OnIbsim: t.Link != "",
	}
}
