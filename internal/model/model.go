// Package model is a subnet administrator in the process. It follows OpenSM's
// rules on a fabric like the lab's, costs next to nothing, and can be told to
// lose, delay, repeat and refuse replies.
package model

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"ibstress/engine"
	subnet "ibstress/internal/fabric"
	"ibstress/mad"
	"ibstress/ring"
)

var be = binary.BigEndian

const (
	// MaxPorts is the most CA ports that a model is meant for.
	MaxPorts = 1 << 20
	// MaxMLIDs is the most multicast LIDs that a subnet has.
	MaxMLIDs = 0xffff - mad.FirstMLID
	// Key is the SM_Key that the SA trusts, as OpenSM does by default.
	Key = 1
)

// Config describes a model.
type Config struct {
	// Ports is the number of CA ports to make up, one at least, if there are no GUIDs to adopt.
	Ports int
	GUIDs []uint64
	// RMPP sends tables whole. Without it they are cut to one MAD, as on ibsim.
	RMPP bool
	// MLIDs is the number of multicast LIDs; 0 means MaxMLIDs.
	MLIDs  int
	Faults Faults
	// VirtualTime lets the model, and an engine on it, run on the clock of testing/synctest.
	// That stands still while anything can run, so an endless load needs a Delay or a Rate.
	VirtualTime bool
}

// SA is a model. Its methods may be called side by side.
type SA struct {
	rmpp, virtualTime bool
	born              time.Time

	mu sync.Mutex // guards all below
	fabric
	events
	watchers []*func(subnet.Event)
	services []service
	groups   groups
	faults   Faults
	silent   map[uint64]bool
	random   *rand.Rand
	frozen   bool
	noProxy  bool
	idleAt   float64 // when the server of Faults.Rate has worked off its queue
	// The request at hand is kept here, or it would be allocated each time.
	asked ring.MAD
	query query
}

// New returns an SA whose only group is the IPoIB broadcast group, without members.
func New(c Config) *SA {
	sa := &SA{rmpp: c.RMPP, virtualTime: c.VirtualTime, born: time.Now(), fabric: newFabric(c.Ports, c.GUIDs)}
	sa.groups = newGroups(min(max(cmp.Or(c.MLIDs, MaxMLIDs), 1), MaxMLIDs), sa.Len())
	sa.groups.create(&mad.Member{
		MGID: mad.Broadcast, QKey: mad.IPoIBQKey, PKey: mad.DefaultPKey, Scope: linkLocal, JoinState: mad.FullMember,
		MTU: mad.Exactly | linkMTU, Rate: mad.Exactly | linkRate, Life: mad.Exactly | packetLife,
	}).permanent = true
	sa.SetFaults(c.Faults)
	return sa
}

// Local returns the GUID and LID of the client's port, and the SM's LID.
func (sa *SA) Local() (guid uint64, lid, smLID uint16) {
	return sa.guid(sa.client()), sa.lid(sa.client()), sa.lid(smNode)
}

// GUIDs returns the GUIDs of the CA ports, in a new slice.
func (sa *SA) GUIDs() []uint64 {
	guids := make([]uint64, sa.Hosts)
	for i := range guids {
		guids[i] = sa.guid(i)
	}
	return guids
}

// Handle answers one request, appending to reply[:0]; an empty reply is
// silence. A sourceLID of 0 stands for the client's. Of the faults, those that
// need a clock or a second reply are left out, and a frozen SA drops the request.
func (sa *SA) Handle(request []byte, sourceLID uint16, reply []byte) []byte {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	from := sa.source(sourceLID)
	if len(request) < mad.HeaderSize || from == noNode || sa.frozen || sa.chance(sa.faults.Loss) {
		return reply[:0]
	}
	var whole ring.MAD
	copy(whole[:], request)
	if reply = sa.serve(&whole, from, reply); sa.chance(sa.faults.Loss) {
		return reply[:0]
	}
	return reply
}

// source returns the node that a request comes from. LID 0 stands for the client's.
func (sa *SA) source(lid uint16) int {
	if lid == 0 {
		return sa.client()
	}
	return sa.byLID(lid)
}

func (sa *SA) now() int64 { return int64(time.Since(sa.born)) }

func (sa *SA) sleep(d time.Duration) {
	if sa.virtualTime {
		time.Sleep(d)
	} else if d > 0 {
		engine.Sleep(d)
	}
}
