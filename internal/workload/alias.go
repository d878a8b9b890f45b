package workload

import (
	"context"
	"fmt"
	"time"

	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/mad"
)

func init() {
	register[AliasGUID]("register and remove alias GUIDs, as SR-IOV hosts do",
		"In a round, every port registers a GUID, registers it again, is found by it, has the SM assign a second,\n"+
			"removes both, and is found by the first no more. At the end, a lab's ports must hold what the SA does.")
}

// AliasGUID is the load alias-guid: every port registers the GUIDs of two virtual functions, and removes them.
type AliasGUID struct{}

func (*AliasGUID) options() option.List { return nil }

// Kind implements job.Load.
func (AliasGUID) Kind() job.Kind { return job.Kind{Name: "alias-guid"} }

// The entries of a port's table: one for a GUID that its host has chosen, and one in the next block for the SM's choice.
const chosenEntry, assignedEntry = 1, mad.GUIDsInBlock + 1

// aliasOf returns a locally administered GUID that no other port or entry has.
func aliasOf(port Port, entry int) uint64 {
	return 0x02<<56 | job.PrivateSignature<<40 | uint64(port.Index)<<8 | uint64(entry)
}

// aliasOp changes an entry. The SA must answer that it now holds the port's alias, or after a Delete nothing.
func aliasOp(name string, method mad.Method, entry int) Op {
	put := func(record []byte, port, _ Port) {
		guid := aliasOf(port, entry)
		if method == mad.Delete {
			guid = 0
		}
		mad.PutGUIDInfo(record, port.LID, entry, guid)
	}
	return Op{
		Name: name, Method: method, Attribute: mad.AttrGUIDInfo, Mask: mad.GUIDInfoEntry(entry), FromPort: true,
		Fill: put, Size: mad.GUIDInfoSize, Want: put,
	}
}

// Prepare implements job.Load.
func (AliasGUID) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	ports, err := findPorts(ctx, s)
	if err == nil {
		err = ports.needLIDs()
	}
	if err != nil {
		return job.Work{}, err
	}
	remove, release := aliasOp("remove", mad.Delete, chosenEntry), aliasOp("release", mad.Delete, assignedEntry)
	assign := aliasOp("assign", mad.Set, assignedEntry)
	assign.Fill = release.Fill // a GUID of 0 asks for one
	assign.Want = func(record []byte, port, _ Port) {
		mad.PutGUIDInfo(record, port.LID, assignedEntry, mad.GUIDOf(record, assignedEntry))
	}
	assign.Check = func(record []byte, _, _ Port) bool { return mad.GUIDOf(record, assignedEntry) != 0 }
	local, localLID := s.LocalGID(), s.Run.Target.Local.LID
	ends := func(record []byte, port, _ Port) { // not from the peer, whose going would then fail this port
		*mad.PathSGIDOf(record) = local
		mad.PathDGIDOf(record).Set(mad.GID(port.GID).Prefix(), aliasOf(port, chosenEntry))
		mad.PutPathLIDs(record, localLID, port.LID)
	}
	path := Op{
		Name: "path", Method: mad.Get, Attribute: mad.AttrPath, Mask: mad.PathSGID | mad.PathDGID, FromPort: true,
		Fill: ends, Size: mad.PathSize, Want: ends,
	}
	gone := path.refused(mad.NoRecords)
	gone.Name = "path-removed"

	ports.cleanUp(remove, release)
	s.Finally(func(ctx context.Context, whole bool) error {
		if !whole || s.Run.Target.Wiring == nil {
			return nil
		}
		return verifyAliases(ctx, ports)
	})
	return ports.work(inTurn(
		aliasOp("register", mad.Set, chosenEntry), aliasOp("register-again", mad.Set, chosenEntry), path, assign,
		remove, release, gone,
	)...), nil
}

// verifyAliases registers both entries, and waits until the SM has written them to a lab's ports.
func verifyAliases(ctx context.Context, ports *portSet) error {
	s := ports.session
	ops := []Op{aliasOp("register", mad.Set, chosenEntry), aliasOp("register-second", mad.Set, assignedEntry)}
	if err := ports.pass(ctx, "verify", ops...); err != nil {
		return err
	}
	const patience = time.Minute
	s.Run.Target.Fabric.Settle(ctx, patience)
	tables := s.Run.Target.Fabric.Aliases()
	for i := range ports.mine {
		port := ports.port(&ports.mine[i])
		for _, entry := range []int{chosenEntry, assignedEntry} {
			if table := tables[port.GUID]; ctx.Err() == nil && (table == nil || table[entry] != aliasOf(port, entry)) {
				s.FailPort(port.GUID, fmt.Sprintf("entry %d of its own table of GUIDs lacks the alias that the SA has registered", entry))
			}
		}
	}
	return context.Cause(ctx)
}
