package mad

import (
	"fmt"
	"net/netip"
)

// GID is a port's or a group's 128-bit address, in wire order.
type GID [16]byte

const (
	// DefaultPrefix is the link-local subnet prefix, which every SA accepts.
	DefaultPrefix = 0xfe80 << 48
	// WellKnownSAGUID reaches the SA behind a GRH when the SM's own GUID is not known.
	WellKnownSAGUID = 0x0200000000000002
	// DefaultPKey is full membership of the default partition.
	DefaultPKey = 0xffff
	// IPoIBQKey is the Q_Key of IPoIB's groups.
	IPoIBQKey = 0xb1b
	// MaxLID is the highest unicast LID.
	MaxLID = 0xbfff
	// FirstMLID is the lowest multicast LID.
	FirstMLID = 0xc000
)

// Broadcast is the IPoIB broadcast group of the default partition.
var Broadcast = MakeGID(0xff12_401b_ffff_0000, 0xffff_ffff)

// MakeGID joins two halves, such as a subnet prefix and a port GUID.
func MakeGID(prefix, guid uint64) (g GID) {
	be.PutUint64(g[:], prefix)
	be.PutUint64(g[8:], guid)
	return g
}

// ParseGID reads a GID in IPv6 form.
func ParseGID(s string) (GID, error) {
	a, err := netip.ParseAddr(s)
	if err != nil || !a.Is6() || a.Zone() != "" {
		return GID{}, fmt.Errorf("%q is not a GID in IPv6 form, such as %v", s, Broadcast)
	}
	return a.As16(), nil
}

// Prefix returns the upper half.
func (g GID) Prefix() uint64 { return be.Uint64(g[:]) }

// GUID returns the lower half.
func (g GID) GUID() uint64 { return be.Uint64(g[8:]) }

// IsMulticast reports whether g names a group.
func (g GID) IsMulticast() bool { return g[0] == 0xff }

// Signature returns the bits of an MGID that say whose group it is.
func (g GID) Signature() uint16 { return be.Uint16(g[2:]) }

// IsIPoIB reports whether g names a group of IPv4 or IPv6 over InfiniBand.
func (g GID) IsIPoIB() bool {
	return g.IsMulticast() && (g.Signature() == 0x401b || g.Signature() == 0x601b)
}

// String returns the IPv6 form.
func (g GID) String() string { return netip.AddrFrom16(g).String() }

// Set overwrites g with two halves.
func (g *GID) Set(prefix, guid uint64) {
	be.PutUint64(g[:], prefix)
	be.PutUint64(g[8:], guid)
}
