package ibstress

import (
	"fmt"
	"regexp"
	"slices"

	"ibstress/internal/workload"
	"ibstress/mad"
)

// Port is a CA port of the run.
type Port struct {
	GUID uint64
	GID  [16]byte
	LID  uint16
}

// Method is what a request asks the SA to do.
type Method uint8

// The methods. On a real fabric, a load with a Set or a Delete needs --force.
const (
	Get      Method = 0x01
	Set      Method = 0x02
	GetTable Method = 0x12
	Delete   Method = 0x15
)

// Op is one kind of request to the SA. Workers call its functions side by side
// for every MAD, so they should neither allocate nor block, nor keep the record.
// The peer is another port of the run, and the next one in each round.
type Op struct {
	// Name is the operation's in the result, such as "join".
	Name   string
	Method Method
	// Attribute and Mask are the SA's attribute ID and component mask.
	Attribute uint16
	Mask      uint64
	// Fill, if not nil, writes the request's record, whose 200 bytes are zero.
	Fill func(record []byte, port, peer Port)
	// Size is the least number of bytes in the record of a good reply.
	Size int
	// Check, if not nil, reports whether the record of a reply with a good status
	// fits the request. For a table it gets all records.
	Check func(record []byte, port, peer Port) bool
}

var nameForm = regexp.MustCompile(`^[a-z][a-z0-9-]{0,63}$`)

// Register adds a load in which every port goes through the operations, in
// their order, once in each round. Its name then works as a built-in load's does,
// in Run and as a profile's kind, with every target, shared flag and output.
func Register(name string, ops ...Op) error {
	if !nameForm.MatchString(name) || len(ops) == 0 {
		return fmt.Errorf("the load %q needs an operation, and a name of small letters, digits and -", name)
	}
	var custom []workload.CustomOp
	for i, op := range ops {
		switch {
		case !nameForm.MatchString(op.Name) || slices.ContainsFunc(ops[:i], func(other Op) bool { return other.Name == op.Name }):
			return fmt.Errorf("load %s: the operation %q needs a name of its own, of small letters, digits and -", name, op.Name)
		case !slices.Contains([]Method{Get, Set, GetTable, Delete}, op.Method) || op.Attribute == 0 || op.Size < 0:
			return fmt.Errorf("load %s: %s needs one of the four methods, an attribute, and no negative size", name, op.Name)
		}
		c := workload.CustomOp{Name: op.Name, Method: mad.Method(op.Method), Attribute: mad.Attribute(op.Attribute), Mask: mad.Mask(op.Mask), Size: op.Size}
		if op.Fill != nil {
			c.Fill = func(record []byte, port, peer workload.Port) { op.Fill(record, Port(port), Port(peer)) }
		}
		if op.Check != nil {
			c.Check = func(record []byte, port, peer workload.Port) bool { return op.Check(record, Port(port), Port(peer)) }
		}
		custom = append(custom, c)
	}
	return workload.RegisterCustom(name, custom)
}
