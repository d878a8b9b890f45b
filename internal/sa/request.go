package sa

import (
	"ibstress/mad"
	"ibstress/ring"
)

// Request is one request to the SA. Its client adds the key.
type Request struct {
	mad    ring.MAD
	ownKey bool
	// Once asks for no second attempt: it would not mean the same, or no answer is expected.
	Once bool
}

// Get asks for the record that has some components of the one given.
func Get(attribute mad.Attribute, mask mad.Mask, record []byte) (r Request) {
	copy(mad.Request(&r.mad, mad.Get, attribute, mask, 0).Data(), record)
	return r
}

// GetLike is Get for a record that is yet to be encoded.
func GetLike(attribute mad.Attribute, mask mad.Mask, record interface{ Put([]byte) }) Request {
	r := Get(attribute, mask, nil)
	record.Put(r.Record())
	return r
}

// GetAt asks for a record by a LID and the bytes that follow it.
func GetAt(attribute mad.Attribute, mask mad.Mask, lid uint16, rest ...uint8) Request {
	key := mad.MakeTableKey(lid, rest...)
	return Get(attribute, mask, key[:])
}

func (r *Request) message() mad.Message { return r.mad[:] }

func (r *Request) String() string { return Describe(r.message()) }

// Attribute returns the kind of its record.
func (r *Request) Attribute() mad.Attribute { return r.message().Attribute() }

// Record returns what follows the headers.
func (r *Request) Record() []byte { return r.message().Data() }

// As changes the method. A Delete is sent once.
func (r Request) As(method mad.Method) Request {
	r.message().SetMethod(method)
	if method == mad.GetMulti {
		r.message().MarkRMPP() // an SA wants this one request to come by RMPP, however short
	}
	r.Once = r.Once || method == mad.Delete
	return r
}

// Table asks for all the records that match.
func (r Request) Table() Request { return r.As(mad.GetTable) }

// WithKey gives the request another SM_Key than its client's.
func (r Request) WithKey(key uint64) Request {
	r.message().SetKey(key)
	r.ownKey = true
	return r
}

// SentOnce sets Once.
func (r Request) SentOnce() Request {
	r.Once = true
	return r
}

// Put writes the request, with key unless it has its own.
func (r *Request) Put(m *ring.MAD, key uint64) {
	if *m = r.mad; !r.ownKey {
		mad.Message(m[:]).SetKey(key)
	}
}
