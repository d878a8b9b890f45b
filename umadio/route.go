package umadio

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"ibstress/mad"
)

const fullMember = 0x8000

// Route is the other end of a MAD: where it goes, or whence it came.
type Route struct {
	LID       uint16
	SL        uint8
	PKeyIndex uint16
	// GRH says that there is a global route header, which the rest describes.
	GRH bool
	GID [16]byte
	// GIDIndex is the entry of the local port's GID table.
	GIDIndex     uint8
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
	// Fixed keeps a transport from following the SM to another LID.
	Fixed bool
}

// RouteToSA returns the route to the SM that the port knows, without a GRH.
// A pkey of 0 means the default partition. Either membership of a partition
// will do, and the full one is preferred.
func (p Port) RouteToSA(pkey uint16) (Route, error) {
	keys := p.pkeys()
	wanted := pkey
	if pkey == 0 {
		wanted = mad.DefaultPKey
	}
	index := slices.Index(keys, wanted|fullMember)
	if index < 0 {
		index = slices.Index(keys, wanted&^fullMember)
	}
	if pkey != 0 && (index < 0 || pkey == fullMember) {
		var held []string
		for _, key := range keys {
			if key&^fullMember != 0 {
				held = append(held, fmt.Sprintf("%#04x", key))
			}
		}
		return Route{}, fmt.Errorf("%w: %s lacks P_Key %#04x; it has %s", ErrNoPKey, p, pkey, strings.Join(held, ", "))
	}
	return Route{LID: p.SMLID, SL: p.SMSL, PKeyIndex: uint16(max(index, 0))}, nil
}

// LimitedIn reports whether the port is in a partition, but only as a limited member.
func (p Port) LimitedIn(pkey uint16) bool {
	keys := p.pkeys()
	return slices.Contains(keys, pkey&^fullMember) && !slices.Contains(keys, pkey|fullMember)
}

// WithGRH returns r with a GRH for the destination gid. Only a destination on
// another subnet than that of the port gets a hop limit, and so passes routers.
func (r Route) WithGRH(from Port, gid [16]byte) Route {
	r.GRH, r.GID, r.HopLimit = true, gid, 0
	if binary.BigEndian.Uint64(gid[:8]) != from.Prefix() {
		r.HopLimit = 255
	}
	return r
}

// followSM returns the route to the SM that the port knows now.
func (r Route) followSM(p Port) Route {
	if r.Fixed {
		return r
	}
	if p = p.reread(); p.SMLID == 0 {
		return r
	}
	if r.GRH && p.SMLID != r.LID { // another port would drop what bears the old one's GID
		r.GID = mad.MakeGID(p.Prefix(), mad.WellKnownSAGUID)
	}
	r.LID, r.SL = p.SMLID, p.SMSL
	return r
}

func (r Route) header() header {
	h := header{qpn: [4]byte{3: 1}, qkey: [4]byte{0x80, 0x01}, sl: r.SL}
	binary.BigEndian.PutUint16(h.lid[:], r.LID)
	binary.NativeEndian.PutUint16(h.pkeyIndex[:], r.PKeyIndex)
	if r.GRH {
		h.grhPresent, h.gid, h.gidIndex, h.hopLimit, h.trafficClass = 1, r.GID, r.GIDIndex, r.HopLimit, r.TrafficClass
		binary.BigEndian.PutUint32(h.flowLabel[:], r.FlowLabel)
	}
	return h
}

func (h *header) route() Route {
	r := Route{LID: binary.BigEndian.Uint16(h.lid[:]), SL: h.sl, PKeyIndex: binary.NativeEndian.Uint16(h.pkeyIndex[:])}
	if h.grhPresent != 0 {
		r.GRH, r.GID, r.GIDIndex, r.HopLimit, r.TrafficClass = true, h.gid, h.gidIndex, h.hopLimit, h.trafficClass
		r.FlowLabel = binary.BigEndian.Uint32(h.flowLabel[:])
	}
	return r
}
