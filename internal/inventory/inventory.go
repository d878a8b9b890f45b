// Package inventory reads, writes and compares the inventory files of OpenSM's
// osmtest: the nodes, ports, paths and links that an SA knew at one time.
package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"ibstress/mad"
)

// Kind is a kind of record.
type Kind uint8

// The kinds, in the order of a file.
const (
	Node Kind = iota
	Port
	Path
	Link
	kinds
)

// String returns the kind as a noun.
func (k Kind) String() string { return layouts[k].name }

// Attribute returns the SA attribute that holds the kind.
func (k Kind) Attribute() mad.Attribute { return layouts[k].attribute }

// Size returns the kind's size on the wire, without padding.
func (k Kind) Size() int { return layouts[k].size }

// Inventory is the content of a file.
type Inventory struct {
	// Records holds those of each kind.
	Records [kinds][]Record
	// Sampled says that the paths are only some of the fabric's.
	Sampled bool
}

// Sorted puts records in the order of their keys, and returns them.
func Sorted(records []Record) []Record {
	slices.SortStableFunc(records, func(a, b Record) int { return cmp.Compare(a.Key(), b.Key()) })
	return records
}

// Record is an SA record, and which of its fields are known.
type Record struct {
	Kind Kind
	// Wire is the record as the SA sends it. Fields that a file left out are zero.
	Wire  []byte
	given uint64 // a bit for each field of the layout
}

// FromWire copies the record at the start of b, which has kind.Size() bytes or
// more. It is then as if read from a file: the fields that osmtest writes as
// comments do not count in a comparison.
func FromWire(kind Kind, b []byte) Record {
	r := Record{Kind: kind, Wire: slices.Clone(b[:kind.Size()])}
	for i, f := range layouts[kind].fields {
		if !f.comment {
			r.given |= 1 << i
		}
	}
	return r
}

func (r Record) has(field int) bool { return r.given>>field&1 != 0 }

// Has reports whether the record gives the field that the file calls key.
func (r Record) Has(key string) bool {
	i := r.Kind.field(key)
	return i >= 0 && r.has(i)
}

// Number returns the field that the file calls key, which the kind must have.
func (r Record) Number(key string) uint64 {
	return layouts[r.Kind].fields[r.Kind.field(key)].get(r.Wire).lower
}

func (k Kind) field(key string) int {
	return slices.IndexFunc(layouts[k].fields, func(f field) bool { return len(key) == len(f.key) && strings.EqualFold(key, f.key) })
}

// Key tells a record from the others of its kind: a LID, then a port number or a path's destination LID.
type Key uint32

// MakeKey joins the two parts of a key.
func MakeKey(lid, second uint16) Key { return Key(lid)<<16 | Key(second) }

// LID returns the first part.
func (k Key) LID() uint16 { return uint16(k >> 16) }

// Second returns the port number or destination LID; 0 for a node.
func (k Key) Second() uint16 { return uint16(k) }

// Key returns the record's key.
func (r Record) Key() Key {
	switch r.Kind {
	case Node:
		return MakeKey(mad.LIDOf(r.Wire), 0)
	case Path:
		return MakeKey(mad.LIDOf(r.Wire[42:]), mad.LIDOf(r.Wire[40:]))
	}
	return MakeKey(mad.LIDOf(r.Wire), uint16(r.Wire[2]))
}

// Name names the record of this kind that has a key.
func (k Kind) Name(key Key) string {
	switch k {
	case Node:
		return fmt.Sprintf("node at LID 0x%X", key.LID())
	case Port:
		return fmt.Sprintf("port %d of LID 0x%X", key.Second(), key.LID())
	case Path:
		return fmt.Sprintf("path from LID 0x%X to LID 0x%X", key.LID(), key.Second())
	}
	return fmt.Sprintf("link from port %d of LID 0x%X", key.Second(), key.LID())
}

// String names the record: a node also by its description and port GUID.
func (r Record) String() string {
	name := r.Kind.Name(r.Key())
	if r.Kind != Node {
		return name
	}
	var more []string
	if d := r.Description(); d != "" {
		more = append(more, `"`+d+`"`)
	}
	if r.Has("port_guid") {
		more = append(more, fmt.Sprintf("port GUID 0x%016x", r.Number("port_guid")))
	}
	if more == nil {
		return name
	}
	return name + " (" + strings.Join(more, ", ") + ")"
}

// Description returns a node's description, made safe to print on one line.
// Whoever runs the node chooses it.
func (r Record) Description() string {
	return strings.TrimSpace(strings.Map(func(c rune) rune {
		if c == unicode.ReplacementChar || !unicode.IsPrint(c) {
			return '?'
		}
		return c
	}, mad.Text(r.Wire[descriptionOffset:])))
}

// Difference is a field that has two values, written as in a file.
type Difference struct{ Field, Want, Got string }

// Compare returns the fields that r gives and that differ in wire, a record of the same kind.
func (r Record) Compare(wire []byte) []Difference {
	var differences []Difference
	for i := range layouts[r.Kind].fields {
		f := &layouts[r.Kind].fields[i]
		if want, got := f.get(r.Wire), f.get(wire); r.has(i) && want != got {
			differences = append(differences, Difference{f.key, f.format(want), f.format(got)})
		}
	}
	return differences
}
