package ibstress_test

import (
	"context"
	"fmt"
	"log"

	"ibstress"
	"ibstress/mad"
)

// ensureService has every port look up its service, and register it if it is absent.
type ensureService struct{ ID uint64 }

func (ensureService) Kind() ibstress.Kind { return ibstress.Kind{Name: "ensure-service"} }

func (l ensureService) Prepare(ctx context.Context, s *ibstress.Session) (ibstress.Work, error) {
	fill := func(record []byte, port, _ ibstress.Port) {
		service := mad.Service{ID: l.ID, GID: port.GID, PKey: s.PKey(), Lease: 60}
		service.Put(record)
	}
	get := ibstress.Op{
		Name: "get", Method: ibstress.Get, Attribute: mad.AttrService, Mask: mad.ServiceIdentity, Fill: fill,
		Expect: mad.NoRecords,
		Then: func(status mad.Status, _ ibstress.Port) string {
			if status == mad.NoRecords {
				return "register"
			}
			return ""
		},
	}
	register := ibstress.Op{
		Name: "register", Method: ibstress.Set, Attribute: mad.AttrService, Fill: fill,
		Mask: mad.ServiceIdentity | mad.ServiceLease,
	}
	return ibstress.EachPort(ctx, s, get, register)
}

func ExampleLoad() {
	spec := ibstress.Spec{
		Target: ibstress.Model, Ports: 100,
		Loads: []ibstress.Load{ibstress.Paced{Load: ensureService{ID: 7}, Rounds: 3}},
	}
	result, err := spec.Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, op := range result.Phases[len(result.Phases)-1].Loads[0].Ops {
		fmt.Println(op.Name+":", op.Succeeded, "succeeded,", op.Expected, "refused as expected")
	}
	// Output:
	// get: 200 succeeded, 100 refused as expected
	// register: 100 succeeded, 0 refused as expected
}

func ExampleSpec() {
	spec := ibstress.Spec{
		Target: ibstress.Model, Ports: 1024,
		Loads:   []ibstress.Load{ibstress.Rereg{Window: 64}},
		Require: ibstress.MustLimits("failures<1"),
	}
	result, err := spec.Run(context.Background())
	fmt.Println(result.Ports.Total, "ports, exit code", ibstress.ExitCode(result, err))
	// Output: 1024 ports, exit code 0
}
