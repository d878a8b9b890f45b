package osmtest

import (
	"fmt"
	"time"

	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// The services of a run.
const (
	plainService = iota
	shortService
	longService
	keyedService
	dataService
	twinService // has the name of dataService
	replacedService
	deletedService
	services
	absentService = services
)

const (
	// serviceIDs is the upper bits of the IDs, from the range that is assigned locally. The tag follows.
	serviceIDs = 0x02<<56 | 0x1b57<<40
	longLease  = 24 * 60 * 60
	leasePoll  = 100 * time.Millisecond

	// A service's last 8 bytes of data are left out, with their component:
	// ibsim hands an SM only the first 224 bytes of a MAD, and garbage after them.
	dataSize = 56
	byData   = mad.ServiceData &^ (mad.ServiceFirstByte << 29)

	wholeService = mad.ServiceIdentity | mad.ServiceLease | mad.ServiceKey | mad.ServiceName | byData
)

var serviceSteps = []step{
	{"services", "register", (*session).register},
	{"services", "find by ID", (*session).servicesByID},
	{"services", "find by name", func(s *session) {
		s.findService("by its name", mad.ServiceName, s.service(plainService))
		s.expect(mad.TooManyRecords, trial{"a Get of a name that two have", serviceRequest(mad.ServiceName, s.service(twinService))})
	}},
	{"services", "list by name", (*session).listServices},
	{"services", "find by key", (*session).serviceByKey},
	{"services", "find by data", func(s *session) {
		s.findService("by its name and data", mad.ServiceName|byData, s.service(dataService))
	}},
	{"services", "no false matches", (*session).falseMatches},
	{"services", "replace", (*session).replaceService},
	{"services", "delete", func(s *session) {
		q := serviceRequest(mad.ServiceIdentity, s.service(deletedService))
		if s.expect(mad.OK, trial{"the Delete", q.As(mad.Delete)}) {
			s.expect(mad.NoRecords, trial{"a Get after the Delete", q})
		}
	}},
	{"services", "delete an absent one", func(s *session) {
		s.expectRefusal(trial{"the Delete", serviceRequest(mad.ServiceIdentity, s.service(absentService)).As(mad.Delete)})
	}},
}

var leaseSteps = []step{{"services", "lease", (*session).lease}}

func (s *session) service(i int) mad.Service {
	r := mad.Service{ID: serviceIDs | uint64(s.Tag)<<8 | uint64(i), GID: s.GID, PKey: s.PKey, Lease: mad.Forever}
	switch i {
	case shortService:
		r.Lease = s.Lease
	case longService:
		r.Lease = longLease
	case keyedService:
		copy(r.Key[:], fmt.Sprintf("key of %08x", s.Tag))
	case dataService:
		for j := range dataSize {
			r.Data[j] = byte(j + 1)
		}
	case twinService:
		i = dataService
	}
	copy(r.Name[:], fmt.Sprintf("ibstress.%08x.%d", s.Tag, i))
	return r
}

func serviceRequest(mask mad.Mask, r mad.Service) sa.Request {
	return sa.GetLike(mad.AttrService, mask, &r)
}

func serviceName(r *mad.Service) string { return "service " + human.GUID(r.ID) }

// sameService fails the check unless a reply has the record. Its key may be hidden, and its lease partly used.
func (s *session) sameService(how string, want mad.Service, r sa.Reply) {
	what := serviceName(&want) + " " + how
	record, ok := s.recordOf(what, r, mad.ServiceSize)
	if !ok {
		return
	}
	got := mad.ParseService(record)
	if got.Lease < want.Lease && want.Lease != mad.Forever {
		got.Lease = want.Lease
	}
	s.sameFields(what, serviceFields(&want), serviceFields(&got))
}

// field is a field of a record, with its value as text.
type field struct{ name, value string }

func serviceFields(r *mad.Service) []field {
	return []field{
		{"ID", human.GUID(r.ID)}, {"GID", r.GID.String()}, {"P_Key", fmt.Sprintf("0x%04x", r.PKey)},
		{"lease", fmt.Sprint(r.Lease)}, {"name", fmt.Sprintf("%q", mad.Text(r.Name[:]))}, {"data", fmt.Sprintf("0x%x", r.Data[:dataSize])},
	}
}

func (s *session) sameFields(what string, want, got []field) {
	for i := range want {
		if want[i] != got[i] {
			s.failf("%s: %s is %s, expected %s", what, want[i].name, got[i].value, want[i].value)
		}
	}
}

func (s *session) findService(how string, mask mad.Mask, want mad.Service) {
	s.sameService(how, want, s.ask(serviceRequest(mask, want)))
}

// askServices sends a request about each service.
func (s *session) askServices(method mad.Method, mask mad.Mask) []sa.Reply {
	requests := make([]sa.Request, services)
	for i := range requests {
		requests[i] = serviceRequest(mask, s.service(i)).As(method)
	}
	return s.askAll(requests...)
}

func (s *session) register() {
	s.made.services, s.leaseBegan = true, time.Now()
	for i, r := range s.askServices(mad.Set, wholeService) {
		s.sameService("as registered", s.service(i), r)
	}
	s.note(human.Plural(services, "service"))
}

func (s *session) shortLease() time.Duration { return time.Duration(s.Lease) * time.Second }

// mayHaveExpired allows for an SA that counts a lease in whole seconds.
func (s *session) mayHaveExpired() bool {
	return time.Since(s.leaseBegan) > s.shortLease()-2*time.Second
}

func (s *session) servicesByID() {
	for i, r := range s.askServices(mad.Get, mad.ServiceID) {
		if i != shortService || !r.Is(mad.NoRecords) || !s.mayHaveExpired() {
			s.sameService("by its ID", s.service(i), r)
		}
	}
}

func (s *session) listServices() {
	if s.lacksRMPP() {
		return
	}
	first, second := s.service(dataService), s.service(twinService)
	records, ok := s.recordsOf("the services of one name", s.ask(serviceRequest(mad.ServiceName, first).Table()), mad.ServiceSize)
	found := map[uint64]bool{}
	for _, record := range records {
		found[mad.ParseService(record).ID] = true
	}
	if ok && (len(records) != 2 || !found[first.ID] || !found[second.ID]) {
		s.failf("the table of one name has %s, expected just %s and %s", human.Plural(len(records), "record"), serviceName(&first), serviceName(&second))
	}
}

func (s *session) serviceByKey() {
	want := s.service(keyedService)
	s.findService("by its name and key", mad.ServiceName|mad.ServiceKey, want)
	byID := serviceRequest(mad.ServiceID, mad.Service{ID: want.ID}).WithKey(0)
	if record, ok := s.recordOf(serviceName(&want), s.ask(byID), mad.ServiceSize); ok && mad.ParseService(record).Key != [16]byte{} {
		s.failf("%s: the SA shows its key to a requester that it does not trust", serviceName(&want))
	}
}

func (s *session) falseMatches() {
	absent, keyed, data := s.service(absentService), s.service(keyedService), s.service(dataService)
	keyed.Key[0]++
	data.Data[dataSize-1]++
	s.expect(mad.NoRecords,
		trial{"an unknown ID", serviceRequest(mad.ServiceID, absent)},
		trial{"an unknown name", serviceRequest(mad.ServiceName, absent)},
		trial{"a name with a wrong key", serviceRequest(mad.ServiceName|mad.ServiceKey, keyed)},
		trial{"a name with wrong data", serviceRequest(mad.ServiceName|byData, data)})
}

func (s *session) replaceService() {
	old := s.service(replacedService)
	renamed := old
	copy(renamed.Name[:], "replaced")
	if s.expect(mad.OK, trial{"a second Set of one ID", serviceRequest(wholeService, renamed).As(mad.Set)}) {
		s.findService("after it was replaced", mad.ServiceID, renamed)
		s.expect(mad.NoRecords, trial{"its old name", serviceRequest(mad.ServiceName, old)})
	}
}

func (s *session) lease() {
	short := s.service(shortService)
	for {
		overdue := time.Since(s.leaseBegan) > s.shortLease()+s.Wait
		r := s.ask(serviceRequest(mad.ServiceID, short))
		if r.Is(mad.NoRecords) {
			break
		}
		if _, ok := s.recordOf(serviceName(&short), r, mad.ServiceSize); !ok {
			return
		}
		if overdue {
			s.failf("%s is still there %v after its lease of %v", serviceName(&short), s.Wait, s.shortLease())
			return
		}
		if !s.sleep(leasePoll) {
			return
		}
	}
	if !s.mayHaveExpired() {
		s.failf("%s was gone after %s of its lease of %v", serviceName(&short), human.Duration(int64(time.Since(s.leaseBegan))), s.shortLease())
	}
	s.findService("with a long lease", mad.ServiceID, s.service(longService))
	s.findService("with an endless lease", mad.ServiceID, s.service(plainService))
	s.note(fmt.Sprintf("one of %v ended, and longer ones did not", s.shortLease()))
}
