package ibstress

import "ibstress/internal/workload"

// The built-in loads. Their fields are their flags, and are listed by
//
//	go doc ibstress/internal/workload.Rereg
type (
	// Rereg is mcm-rereg: every port leaves a multicast group, and joins it again.
	Rereg = workload.Rereg
	// Failover is failover: every port does what a Linux host does after a change of SM.
	Failover = workload.Failover
	// Churn is mcm-churn: each round creates groups, and deletes them.
	Churn = workload.Churn
	// Join is mcm-join: one join, over and over.
	Join = workload.Join
	// Remove is mcm-remove: it removes the temporary groups of a run that was killed.
	Remove = workload.Remove
	// Path is path: PathRecord Gets.
	Path = workload.Path
	// Query is query: Gets or GetTables of one kind of record.
	Query = workload.Query
	// Service is service: every port registers, finds and deletes a service.
	Service = workload.Service
	// AliasGUID is alias-guid: every port registers and removes alias GUIDs.
	AliasGUID = workload.AliasGUID
	// Subscribe is subscribe: subscriptions to events, and their Reports.
	Subscribe = workload.Subscribe
	// Conformance is conformance: osmtest's checks, on a lab.
	Conformance = workload.Conformance
	// Verbs is verbs: it creates and destroys CQs and QPs on any RDMA device.
	Verbs = workload.Verbs
	// HBL is hbl: the same, and more, on Intel Gaudi.
	HBL = workload.HBL
)

// The patterns and addresses of Path.
const (
	AllToAll = workload.AllToAll
	Incast   = workload.Incast
	Random   = workload.Random
	ByGID    = workload.ByGID
	ByLID    = workload.ByLID
)

// The host stacks of Failover.
const (
	Linux = workload.Linux
	OFED  = workload.OFED
)

// The records of Query.
const (
	NodeRecord     = workload.NodeRecord
	PortInfoRecord = workload.PortInfoRecord
	LinkRecord     = workload.LinkRecord
	MCMemberRecord = workload.MCMemberRecord
	ServiceRecord  = workload.ServiceRecord
	ClassPortInfo  = workload.ClassPortInfo
)
