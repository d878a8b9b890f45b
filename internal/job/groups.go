package job

import (
	"fmt"

	"ibstress/internal/exit"
	"ibstress/mad"
)

// PrivateSignature marks the MGIDs of ibstress's temporary groups.
const PrivateSignature = 0x1b57

// Groups is a series of temporary groups. Their MGIDs are ff12:1b57, the run's
// id, the series' number in 16 bits, and the group's in 48.
type Groups struct{ prefix, series uint64 }

// MGID returns the name of group n.
func (g Groups) MGID(n int64) mad.GID { return mad.MakeGID(g.prefix, g.series<<48|uint64(n)) }

// Has reports whether an MGID is of the series.
func (g Groups) Has(mgid mad.GID) bool {
	return mgid.Prefix() == g.prefix && mgid.GUID()>>48 == g.series
}

// guardedGroups is the most groups of its own that a run holds on a production fabric.
const guardedGroups = 256

// CheckGroups refuses to hold more groups than a production fabric can spare.
func (s *Session) CheckGroups(held int) error {
	if s.Guarded() && held > guardedGroups {
		return exit.Usagef("the run would hold %d groups, and on a real fabric it holds %d at most, "+
			"as MLIDs are scarce; --force lifts that", held, guardedGroups)
	}
	return nil
}

// TemporaryGroups returns a new series, of which the load will hold so many
// at most. The ranks of a launch get the same series.
func (s *Session) TemporaryGroups(held int) (Groups, error) {
	r := s.Run
	r.held += held
	if err := s.CheckGroups(r.held); err != nil {
		return Groups{}, err
	}
	r.groups.series++
	if r.groups.series == 1 {
		s.Announce(fmt.Sprintf("temporary groups are named %v/64; after a kill, remove them with: %s",
			mad.MakeGID(r.groups.prefix, 0), s.GroupRemoval()))
		s.Announce("each new or lost member of a temporary group makes the SM reprogram the multicast tables of live switches")
	}
	return r.groups, nil
}

// GroupRemoval returns the command that removes the run's temporary groups.
func (s *Session) GroupRemoval() string {
	return s.Plan.CommandLine("mcm-remove", "-g", mad.MakeGID(s.Run.groups.prefix, 0).String())
}
