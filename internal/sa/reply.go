package sa

import (
	"errors"
	"fmt"

	"ibstress/mad"
	"ibstress/ring"
)

// Reply is how a request ended. It is the zero value if there was no answer.
type Reply struct {
	Answered bool
	Status   mad.Status
	// Message is nil if the SA was busy to the last.
	Message mad.Message
}

// Is reports whether the SA answered with a status.
func (r Reply) Is(status mad.Status) bool { return r.Answered && r.Status == status }

func (r Reply) String() string {
	if !r.Answered {
		return "no answer"
	}
	return "status " + r.Status.String()
}

// Record returns the record of a reply, or the first of a table.
func (r Reply) Record(size int) ([]byte, error) {
	switch {
	case !r.Is(mad.OK):
		return nil, errors.New(r.String())
	case r.Empty():
		return nil, errors.New("an empty table")
	case !mad.Holds(r.Message, size):
		return nil, fmt.Errorf("a reply of only %d bytes", len(r.Message))
	}
	return r.Message.Data()[:size], nil
}

// Empty reports whether a reply is a table without records. That much shows even without RMPP.
func (r Reply) Empty() bool {
	return r.Is(mad.OK) && r.Message.Method() != mad.Get.Reply() && r.Message.Method() != mad.Delete.Reply() &&
		(r.Message.RecordSize() == 0 || len(r.Message) == mad.HeaderSize)
}

// Records returns all of a table that came by RMPP.
func (r Reply) Records(size int) ([][]byte, error) {
	switch {
	case !r.Is(mad.OK):
		return nil, errors.New(r.String())
	case r.Empty():
		return nil, nil
	case r.Message.RecordSize() < size:
		return nil, fmt.Errorf("a table whose records have %d bytes, not %d", r.Message.RecordSize(), size)
	case len(r.Message.Data())%r.Message.RecordSize() != 0:
		return nil, fmt.Errorf("a table that is cut within record %d", r.Message.Records()+1)
	}
	records := make([][]byte, r.Message.Records())
	for i := range records {
		records[i] = r.Message.Record(i)[:size]
	}
	return records, nil
}

// MayBeCut reports whether a table that came without RMPP may have further records.
func (r Reply) MayBeCut() bool { return r.Is(mad.OK) && !r.Empty() && len(r.Message) >= ring.MADSize }

// Beginning returns a table that came without RMPP, less any record that was cut.
func (r Reply) Beginning() Reply {
	if r.MayBeCut() {
		r.Message = r.Message[:mad.HeaderSize+r.Message.Records()*r.Message.RecordSize()]
	}
	return r
}
