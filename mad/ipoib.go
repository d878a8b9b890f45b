package mad

// The component masks of Linux's IPoIB and rdma_cm.
const (
	// BroadcastJoinMask cannot create the group. IPoIBJoinMask can, with the broadcast group's parameters.
	BroadcastJoinMask = JoinMask | MemberPKey
	IPoIBJoinMask     = CreateMask | MemberHopLimit | MemberMTUSelector | MemberMTU | MemberRateSelector | MemberRate
	IPoIBPathMask     = PathDGID | PathSGID | PathPKey | PathNumbPath | PathTClass
	// RDMACMPathMask gains PathQoSClass over IPv4, and PathTClass over IPv6.
	RDMACMPathMask = PathServiceID | PathDGID | PathSGID | PathPKey | PathNumbPath | PathReversible
)

// TCPServiceID is rdma_cm's ServiceID for port 0 of the TCP port space.
const TCPServiceID = 0x0106 << 16

// IPv4Group returns a partition's group for the low 28 bits of an IPv4 multicast address: 1 is all hosts.
func IPv4Group(pkey uint16, group uint32) GID {
	return MakeGID(0xff12_401b<<32|uint64(pkey)<<16, uint64(group))
}

// BroadcastOf returns a partition's IPoIB broadcast group.
func BroadcastOf(pkey uint16) GID { return IPv4Group(pkey, 0xffff_ffff) }

// AllNodes returns a partition's group for ff02::1.
func AllNodes(pkey uint16) GID { return MakeGID(0xff12_601b<<32|uint64(pkey)<<16, 1) }

// MLDRouters returns a partition's group for ff02::16, to which IPv6 reports the groups that it is in.
func MLDRouters(pkey uint16) GID { return MakeGID(AllNodes(pkey).Prefix(), 0x16) }

// SolicitedNode returns the group that IPv6 joins for a port's link-local address.
func SolicitedNode(pkey uint16, guid uint64) GID {
	return MakeGID(AllNodes(pkey).Prefix(), 0x1_ff00_0000|guid&0xff_ffff)
}
