package osmtest

import (
	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// The places in the local port's table of GUIDs that a run uses.
const (
	aliasEntry = 2 + iota
	overwrittenEntry
	reusedEntry
)

// aliasGUID returns one of the run's.
func (c *Config) aliasGUID(number uint8) uint64 {
	return serviceIDs | uint64(c.Tag)<<8 | uint64(number)
}

func aliasRequest(method mad.Method, lid uint16, entry int, guid uint64) sa.Request {
	r := sa.Get(mad.AttrGUIDInfo, mad.GUIDInfoEntry(entry), nil).As(method)
	mad.PutGUIDInfo(r.Record(), lid, entry, guid)
	return r
}

// aliasChecks changes the local port's alias GUIDs, which on a real port may be those of virtual functions.
type aliasChecks struct{ *session }

func (c *aliasChecks) steps() []step {
	return []step{{"aliases", "an overwritten alias is free", c.overwritten}}
}

func (c *aliasChecks) overwritten() {
	sm, ok := c.view.nodeAt(c.SMLID)
	if !ok {
		return
	}
	pathTo := func(what string, guid uint64) trial { // from the SM, as a limited member has no path to itself
		return trial{"the path to " + what + ", " + human.GUID(guid), pathByGID(c.gidOf(sm.PortGUID), c.gidOf(guid))}
	}
	old, next := c.aliasGUID(0x10), c.aliasGUID(0x11)
	if !c.set("a new alias", overwrittenEntry, old) || !c.set("another in its place", overwrittenEntry, next) {
		return
	}
	c.expect(mad.OK, pathTo("the alias that has replaced another", next))
	c.expect(mad.NoRecords, pathTo("an alias that was overwritten", old))
	if c.set("an alias that was overwritten", reusedEntry, old) {
		c.expect(mad.OK, pathTo("an alias that was overwritten and set again", old))
	}
}

// set gives the local port an alias until the clean-up. An SA that holds the GUID to be taken says OK, and leaves it out.
func (c *aliasChecks) set(what string, entry int, guid uint64) bool {
	c.made.undo = append(c.made.undo, trial{"an alias GUID", aliasRequest(mad.Delete, c.LID, entry, 0)})
	what = "a Set of " + what
	record, ok := c.recordOf(what, c.ask(aliasRequest(mad.Set, c.LID, entry, guid)), mad.GUIDInfoSize)
	if ok && mad.GUIDOf(record, entry) != guid {
		return c.failf("%s: entry %d is %s, expected %s", what, entry, human.GUID(mad.GUIDOf(record, entry)), human.GUID(guid))
	}
	return ok
}
