package osmtest

import (
	"bytes"
	"fmt"
	"slices"

	"ibstress/internal/sa"
	"ibstress/mad"
)

// table is some records of one attribute.
type table struct {
	name      string
	attribute mad.Attribute
	records   [][]byte
}

func (t table) nameOf(record []byte) string {
	var padded [mad.DataSize]byte
	copy(padded[:], record)
	return sa.RecordName(t.attribute, padded[:])
}

// less returns the records that remain when each of another table's has been taken out once.
func (t table) less(other table) [][]byte {
	rest := slices.Clone(t.records)
	for _, record := range other.records {
		if i := slices.IndexFunc(rest, func(r []byte) bool { return bytes.Equal(r, record) }); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		}
	}
	return rest
}

// changesTo describes each record that has gone, changed or come in a later copy of the table.
func (t table) changesTo(later table) (changes []string) {
	came := later.less(t)
	for _, old := range t.less(later) {
		name := t.nameOf(old)
		i := slices.IndexFunc(came, func(r []byte) bool { return t.nameOf(r) == name })
		if i < 0 {
			changes = append(changes, "the "+name+" has gone")
			continue
		}
		change := "the " + name + " has changed"
		if f, named := sa.Difference(t.attribute, old, came[i]); named {
			change += fmt.Sprintf(": %v was %s, and is %s", f, f.In(old), f.In(came[i]))
		}
		changes, came = append(changes, change), slices.Delete(came, i, i+1)
	}
	for _, record := range came {
		changes = append(changes, "the "+t.nameOf(record)+" has come")
	}
	return changes
}
