package mad

import "bytes"

// Components of a ServiceRecord.
const (
	ServiceID    Mask = 1 << 0
	ServiceGID   Mask = 1 << 1
	ServicePKey  Mask = 1 << 2
	ServiceLease Mask = 1 << 4
	ServiceKey   Mask = 1 << 5
	ServiceName  Mask = 1 << 6
	// ServiceFirstByte selects Data[0]. The next 15 bits select the bytes after it.
	ServiceFirstByte Mask = 1 << 7
	// ServiceData selects all of Data.
	ServiceData Mask = (1<<30 - 1) << 7

	// ServiceIdentity is what tells one record from another.
	ServiceIdentity = ServiceID | ServiceGID | ServicePKey
)

// Forever is the lease that never ends.
const Forever = 0xffffffff

// Service is a ServiceRecord. Lease is in seconds, and Name is padded with zeros.
type Service struct {
	ID    uint64
	GID   GID
	PKey  uint16
	Lease uint32
	Key   [16]byte
	Name  [64]byte
	Data  [64]byte
}

// Put writes the record at the start of b.
func (r *Service) Put(b []byte) {
	_ = b[ServiceSize-1]
	be.PutUint64(b, r.ID)
	copy(b[8:], r.GID[:])
	be.PutUint32(b[24:], uint32(r.PKey)<<16)
	be.PutUint32(b[28:], r.Lease)
	copy(b[32:], r.Key[:])
	copy(b[48:], r.Name[:])
	copy(b[112:], r.Data[:])
}

// ParseService reads the record at the start of b, which has ServiceSize bytes or more.
func ParseService(b []byte) Service {
	return Service{
		ID: be.Uint64(b), GID: GID(b[8:24]), PKey: be.Uint16(b[24:]), Lease: be.Uint32(b[28:]),
		Key: [16]byte(b[32:48]), Name: [64]byte(b[48:112]), Data: [64]byte(b[112:ServiceSize]),
	}
}

// Text returns a name or description that is padded with zeros.
func Text(padded []byte) string {
	text, _, _ := bytes.Cut(padded, []byte{0})
	return string(text)
}
