package job

import (
	"fmt"
	"sync"

	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/results"
)

// wrongAnswers keeps a load's first wrong answer of each kind, and counts the others.
type wrongAnswers struct {
	mu    sync.Mutex
	kinds [8]wrongAnswer
}

type wrongAnswer struct {
	wrongKind
	count     int64
	want, got [mad.DataSize]byte
}

// wrongKind is a field of an attribute, or else the refusal that was due.
type wrongKind struct {
	attribute mad.Attribute
	field     sa.Field
	refusal   mad.Status
}

// note counts an answer as of the last kind if there are too many.
func (w *wrongAnswers) note(kind wrongKind, want, got []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.kinds {
		a := &w.kinds[i]
		if a.count == 0 {
			a.wrongKind = kind
			copy(a.want[:], want)
			copy(a.got[:], got)
		}
		if a.wrongKind == kind || i == len(w.kinds)-1 {
			a.count++
			return
		}
	}
}

// Compare reports whether the record of an answer is the one wanted, which has the same length. If it is
// not, the run fails, and names the field with both values. Workers may call it, and it allocates nothing.
func (s *Session) Compare(attribute mad.Attribute, want, got []byte) bool {
	if string(want) == string(got) {
		return true
	}
	field, differs := sa.Difference(attribute, want, got)
	if differs {
		s.wrong.note(wrongKind{attribute: attribute, field: field}, want, got)
	}
	return !differs
}

// NotRefused is Compare for an answer with a good status, where a refusal was due.
func (s *Session) NotRefused(attribute mad.Attribute, want mad.Status, got []byte) {
	s.wrong.note(wrongKind{attribute: attribute, refusal: want}, got, got)
}

func (s *Session) reportWrongAnswers() {
	for _, a := range s.wrong.kinds {
		if a.count == 0 {
			break
		}
		fault := fmt.Sprintf("the status is %v, expected %v", mad.OK, a.refusal)
		if a.refusal == mad.OK {
			fault = fmt.Sprintf("%v is %s, expected %s", a.field, a.field.In(a.got[:]), a.field.In(a.want[:]))
		}
		s.Find(results.FindingWrongAnswer, float64(a.count), fmt.Sprintf("%s had %s: %s\nfirst in the %s",
			s.Pace.Name, human.Plural(a.count, "wrong answer"), fault, sa.RecordName(a.attribute, a.want[:])))
	}
}
