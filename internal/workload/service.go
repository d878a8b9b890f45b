package workload

import (
	"context"
	"fmt"
	"math/rand/v2"

	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/mad"
)

func init() {
	register[Service]("register, find, change and delete a service for each port",
		"In a round, every port registers a service, finds it, changes its data, finds it by name, deletes it,\n"+
			"and finds it no more. Each answer must have the record as it was last set.")
}

// Service is the load service: every port keeps a ServiceRecord for a moment.
type Service struct{}

func (*Service) options() option.List { return nil }

// Kind implements job.Load.
func (Service) Kind() job.Kind { return job.Kind{Name: "service", Safe: true} }

const (
	// serviceLease, in seconds, removes the services of a run that was killed.
	serviceLease = 600
	// serviceSize leaves out the last 8 bytes, which ibsim does not carry.
	serviceSize = mad.ServiceSize - 8
)

// Prepare implements job.Load.
func (Service) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	ports, err := findPorts(ctx, s)
	if err != nil {
		return job.Work{}, err
	}
	template := mad.Service{ID: job.PrivateSignature<<32 | uint64(rand.Uint32()), PKey: s.PKey(), Lease: serviceLease}
	copy(template.Name[:], fmt.Sprintf("ibstress.%x", template.ID))
	s.Announce(fmt.Sprintf("temporary services with the ID %#x, whose leases end after %d s", template.ID, serviceLease))

	// The data differs from one version and one round to the next.
	op := func(name string, method mad.Method, mask mad.Mask, version uint8) Op {
		put := func(record []byte, port, peer Port, lease uint32) {
			service := template
			service.GID, service.Lease = port.GID, lease
			service.Data[0] = version
			copy(service.Data[1:], peer.GID[:])
			service.Put(record)
		}
		return Op{
			Name: name, Method: method, Attribute: mad.AttrService, Mask: mask, Size: serviceSize, FromPort: true,
			Fill: func(record []byte, port, peer Port) { put(record, port, peer, serviceLease) },
			Want: func(record []byte, port, peer Port) {
				put(record, port, peer, min(mad.ParseService(record).Lease, serviceLease)) // an SA may count it down
			},
		}
	}
	const whole = mad.ServiceIdentity | mad.ServiceLease | mad.ServiceName | mad.ServiceData
	remove := op("delete", mad.Delete, mad.ServiceIdentity, 2)
	ports.cleanUp(remove.perhaps(mad.NoRecords))
	return ports.work(inTurn(
		op("register", mad.Set, whole, 1),
		op("find", mad.Get, mad.ServiceIdentity, 1),
		op("change", mad.Set, whole, 2),
		op("find-by-name", mad.Get, mad.ServiceName|mad.ServiceGID, 2),
		remove,
		op("find-deleted", mad.Get, mad.ServiceIdentity, 2).refused(mad.NoRecords),
	)...), nil
}
