package job

import (
	"fmt"

	"ibstress/internal/mad"
)

// PrivateSignature marks the MGIDs of ibstress's temporary groups.
const PrivateSignature = 0x1b57

// GuardedGroups is the most groups of its own that a run holds on a production fabric.
const GuardedGroups = 256

// CheckGroups refuses to hold more groups than a production fabric can spare.
func (s *Settings) CheckGroups(held int) error {
	if s.Guarded() && held > GuardedGroups {
		return Usagef("the run would hold %d groups, and on a real fabric it holds %d at most, as MLIDs are scarce; --force lifts that", held, GuardedGroups)
	}
	return nil
}

// Groups is a series of temporary groups. Their MGIDs are ff12:1b57, the run's
// id, the series' number in 16 bits, and the group's in 48.
type Groups struct{ prefix, series uint64 }

// MGID returns the name of group n.
func (g Groups) MGID(n int64) mad.GID { return mad.MakeGID(g.prefix, g.series<<48|uint64(n)) }

// Has reports whether an MGID is of the series.
func (g Groups) Has(mgid mad.GID) bool {
	return mgid.Prefix() == g.prefix && mgid.GUID()>>48 == g.series
}

// TemporaryGroups returns a new series, of which the caller will hold so many
// at most. The ranks of a launch get the same series.
func (s *Session) TemporaryGroups(held int) (Groups, error) {
	s.groups += held
	if err := s.Settings.CheckGroups(s.groups); err != nil {
		return Groups{}, err
	}
	if s.series++; s.series == 1 {
		s.Announce(fmt.Sprintf("temporary groups are named %v/64; after a kill, remove them with: %s", mad.MakeGID(s.prefix(), 0), s.Removal()))
	}
	return Groups{prefix: s.prefix(), series: uint64(s.series)}, nil
}

func (s *Session) prefix() uint64 { return 0xff12<<48 | PrivateSignature<<32 | uint64(s.runID) }
