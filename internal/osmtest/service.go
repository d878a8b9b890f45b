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
	sameNameService // has the name of dataService
	replacedService
	deletedService
	services
	absentService  = services
	guardedService = services + 1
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

// serviceChecks registers, finds and deletes services.
type serviceChecks struct {
	*session
	leaseBegan time.Time
}

func (c *serviceChecks) steps() []step {
	return []step{
		{"services", "register", c.register},
		{"services", "find by ID", c.servicesByID},
		{"services", "find by name", func() {
			c.findService("by its name", mad.ServiceName, c.service(plainService))
			ambiguous := serviceRequest(mad.ServiceName, c.service(sameNameService))
			c.expect(mad.TooManyRecords, trial{"a Get of a name that two have", ambiguous})
		}},
		{"services", "list by name", c.listServices},
		{"services", "find by key", c.serviceByKey},
		{"services", "find by data", func() {
			c.findService("by its name and data", mad.ServiceName|byData, c.service(dataService))
		}},
		{"services", "no false matches", c.falseMatches},
		{"services", "replace", c.replaceService},
		{"services", "delete", func() {
			q := serviceRequest(mad.ServiceIdentity, c.service(deletedService))
			if c.expect(mad.OK, trial{"the Delete", q.As(mad.Delete)}) {
				c.expect(mad.NoRecords, trial{"a Get after the Delete", q})
			}
		}},
		{"services", "delete an absent one", func() {
			q := serviceRequest(mad.ServiceIdentity, c.service(absentService))
			c.expectRefusal(trial{"the Delete", q.As(mad.Delete)})
		}},
	}
}

func (c *serviceChecks) leaseSteps() []step {
	return []step{{"services", "lease", c.lease}}
}

func (c *serviceChecks) service(i int) mad.Service {
	r := mad.Service{ID: serviceIDs | uint64(c.Tag)<<8 | uint64(i), GID: c.GID, PKey: c.PKey, Lease: mad.Forever}
	switch i {
	case shortService:
		r.Lease = c.Lease
	case longService:
		r.Lease = longLease
	case keyedService:
		copy(r.Key[:], fmt.Sprintf("key of %08x", c.Tag))
	case dataService:
		for j := range dataSize {
			r.Data[j] = byte(j + 1)
		}
	case sameNameService:
		i = dataService
	}
	copy(r.Name[:], fmt.Sprintf("ibstress.%08x.%d", c.Tag, i))
	return r
}

func serviceRequest(mask mad.Mask, r mad.Service) sa.Request {
	return sa.GetLike(mad.AttrService, mask, &r)
}

func serviceName(r *mad.Service) string { return "service " + human.GUID(r.ID) }

// sameService fails the check unless a reply has the record. Its key may be hidden, and its lease partly used.
func (c *serviceChecks) sameService(how string, want mad.Service, r sa.Reply) {
	what := serviceName(&want) + " " + how
	record, ok := c.recordOf(what, r, mad.ServiceSize)
	if !ok {
		return
	}
	got := mad.ParseService(record)
	if got.Lease < want.Lease && want.Lease != mad.Forever {
		got.Lease = want.Lease
	}
	c.sameFields(what, serviceFields(&want), serviceFields(&got))
}

func serviceFields(r *mad.Service) []field {
	return []field{
		{"ID", human.GUID(r.ID)}, {"GID", r.GID.String()}, {"P_Key", fmt.Sprintf("0x%04x", r.PKey)},
		{"lease", fmt.Sprint(r.Lease)}, {"name", fmt.Sprintf("%q", mad.Text(r.Name[:]))},
		{"data", fmt.Sprintf("0x%x", r.Data[:dataSize])},
	}
}

func (c *serviceChecks) findService(how string, mask mad.Mask, want mad.Service) {
	c.sameService(how, want, c.ask(serviceRequest(mask, want)))
}

// askServices sends a request about each service.
func (c *serviceChecks) askServices(method mad.Method, mask mad.Mask) []sa.Reply {
	requests := make([]sa.Request, services)
	for i := range requests {
		requests[i] = serviceRequest(mask, c.service(i)).As(method)
	}
	return c.askAll(requests...)
}

func (c *serviceChecks) register() {
	c.made.services = true
	c.leaseBegan = time.Now()
	for i, r := range c.askServices(mad.Set, wholeService) {
		c.sameService("as registered", c.service(i), r)
	}
	c.note(human.Plural(services, "service"))
}

func (c *serviceChecks) shortLease() time.Duration { return time.Duration(c.Lease) * time.Second }

// mayHaveExpired allows for an SA that counts a lease in whole seconds.
func (c *serviceChecks) mayHaveExpired() bool {
	return time.Since(c.leaseBegan) > c.shortLease()-2*time.Second
}

func (c *serviceChecks) servicesByID() {
	for i, r := range c.askServices(mad.Get, mad.ServiceID) {
		if i != shortService || !r.Is(mad.NoRecords) || !c.mayHaveExpired() {
			c.sameService("by its ID", c.service(i), r)
		}
	}
}

func (c *serviceChecks) listServices() {
	if c.lacksRMPP() {
		return
	}
	first, second := c.service(dataService), c.service(sameNameService)
	table := c.ask(serviceRequest(mad.ServiceName, first).Table())
	records, ok := c.recordsOf("the services of one name", table, mad.ServiceSize)
	found := map[uint64]bool{}
	for _, record := range records {
		found[mad.ParseService(record).ID] = true
	}
	if ok && (len(records) != 2 || !found[first.ID] || !found[second.ID]) {
		c.failf("the table of one name has %s, expected just %s and %s",
			human.Plural(len(records), "record"), serviceName(&first), serviceName(&second))
	}
}

func (c *serviceChecks) serviceByKey() {
	want := c.service(keyedService)
	c.findService("by its name and key", mad.ServiceName|mad.ServiceKey, want)
	byID := serviceRequest(mad.ServiceID, mad.Service{ID: want.ID}).WithKey(0)
	record, ok := c.recordOf(serviceName(&want), c.ask(byID), mad.ServiceSize)
	if ok && mad.ParseService(record).Key != [16]byte{} {
		c.failf("%s: the SA shows its key to a requester that it does not trust", serviceName(&want))
	}
}

func (c *serviceChecks) falseMatches() {
	absent := c.service(absentService)
	keyed := c.service(keyedService)
	keyed.Key[0]++
	data := c.service(dataService)
	data.Data[dataSize-1]++
	c.expect(mad.NoRecords,
		trial{"an unknown ID", serviceRequest(mad.ServiceID, absent)},
		trial{"an unknown name", serviceRequest(mad.ServiceName, absent)},
		trial{"a name with a wrong key", serviceRequest(mad.ServiceName|mad.ServiceKey, keyed)},
		trial{"a name with wrong data", serviceRequest(mad.ServiceName|byData, data)})
}

func (c *serviceChecks) replaceService() {
	old := c.service(replacedService)
	renamed := old
	copy(renamed.Name[:], "replaced")
	if c.expect(mad.OK, trial{"a second Set of one ID", serviceRequest(wholeService, renamed).As(mad.Set)}) {
		c.findService("after it was replaced", mad.ServiceID, renamed)
		c.expect(mad.NoRecords, trial{"its old name", serviceRequest(mad.ServiceName, old)})
	}
}

func (c *serviceChecks) lease() {
	short := c.service(shortService)
	for {
		overdue := time.Since(c.leaseBegan) > c.shortLease()+c.Wait
		r := c.ask(serviceRequest(mad.ServiceID, short))
		if r.Is(mad.NoRecords) {
			break
		}
		if _, ok := c.recordOf(serviceName(&short), r, mad.ServiceSize); !ok {
			return
		}
		if overdue {
			c.failf("%s is still there %v after its lease of %v", serviceName(&short), c.Wait, c.shortLease())
			return
		}
		if !c.sleep(leasePoll) {
			return
		}
	}
	if !c.mayHaveExpired() {
		c.failf("%s was gone after %s of its lease of %v",
			serviceName(&short), human.Duration(int64(time.Since(c.leaseBegan))), c.shortLease())
	}
	c.findService("with a long lease", mad.ServiceID, c.service(longService))
	c.findService("with an endless lease", mad.ServiceID, c.service(plainService))
	c.note(fmt.Sprintf("one of %v ended, and longer ones did not", c.shortLease()))
}

func (c *serviceChecks) remove() {
	c.askServices(mad.Delete, mad.ServiceIdentity)
	for i, r := range c.askServices(mad.Get, mad.ServiceIdentity) {
		if service := c.service(i); !r.Is(mad.NoRecords) {
			c.failf("%s may remain: a Get after its Delete got %v", serviceName(&service), r)
		}
	}
}
