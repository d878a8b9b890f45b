package job

import (
	"fmt"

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

// TemporaryGroups names a run's temporary groups, and keeps them within the guards.
type TemporaryGroups struct {
	// ProxyChecked is set once a job has seen to it that the SA takes proxy joins.
	ProxyChecked bool

	session *Session
	prefix  uint64
	// held is the most groups that all series hold.
	series, held int
}

// New returns a new series, of which the caller will hold so many at most. The
// ranks of a launch get the same series.
func (t *TemporaryGroups) New(held int) (Groups, error) {
	t.held += held
	if err := t.session.Settings.CheckGroups(t.held); err != nil {
		return Groups{}, err
	}
	if t.series++; t.series == 1 {
		t.session.Report.Announce(fmt.Sprintf("temporary groups are named %v/64; after a kill, remove them with: %s", mad.MakeGID(t.prefix, 0), t.Removal()))
		t.session.Report.Announce("each new or lost member of a temporary group makes the SM reprogram the multicast tables of live switches")
	}
	return Groups{prefix: t.prefix, series: uint64(t.series)}, nil
}

// Removal returns the command that removes them.
func (t *TemporaryGroups) Removal() string {
	return t.session.Settings.Command("mcm-remove", "-g", mad.MakeGID(t.prefix, 0).String())
}
