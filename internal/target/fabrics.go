package target

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/umadio"
)

// otherFabrics warns that the first of some ports has been chosen, unless all are under one SM.
// Two fabrics may well have the same prefix and SM LID, so it goes by the GUID of the SM's port, which is 0 if unknown.
func otherFabrics(ports []umadio.Port, smGUID func(umadio.Port) uint64) string {
	if len(ports) < 2 {
		return ""
	}
	sms := make([]uint64, len(ports))
	var asking sync.WaitGroup
	for i, p := range ports {
		asking.Go(func() { sms[i] = smGUID(p) })
	}
	asking.Wait()
	under := func(i int) string {
		if sms[i] == 0 {
			return fmt.Sprintf("an SM at LID %d that does not give its GUID", ports[i].SMLID)
		}
		return fmt.Sprintf("SM %s at LID %d", human.GUID(sms[i]), ports[i].SMLID)
	}
	var others []string
	verb := "may be"
	for i, p := range ports[1:] {
		known := sms[0] != 0 && sms[i+1] != 0
		if known && sms[i+1] == sms[0] {
			continue
		}
		if known || p.SMLID != ports[0].SMLID || p.Prefix() != ports[0].Prefix() {
			verb = "are"
		}
		others = append(others, fmt.Sprintf("-C %s -P %d for %s", p.Device, p.Number, under(i+1)))
	}
	if others == nil {
		return ""
	}
	return fmt.Sprintf("this host's active ports %s on different fabrics; using %v, under %s. To choose another, give %s",
		verb, ports[0], under(0), strings.Join(others, ", or "))
}

// askSMGUID asks a port's SA for the GUID of its SM. It sends no key, which may be another fabric's secret.
func askSMGUID(ctx context.Context, p umadio.Port) uint64 {
	route, _ := p.RouteToSA(0) // the default partition never fails
	transport, err := umadio.NewTransport(p, route)
	if err != nil {
		return 0
	}
	defer transport.Close()
	client, err := sa.NewClient(transport, p.GID)
	if err != nil {
		return 0
	}
	guid, _ := client.SMGUID(ctx, p.SMLID)
	return guid
}
