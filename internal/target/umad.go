package target

import (
	"context"
	"errors"
	"fmt"

	"ibstress/internal/exit"
	"ibstress/mad"
	"ibstress/umadio"
)

// Want returns what the configuration asks of a real port.
func (c Config) Want() umadio.Want {
	byGID := c.SMGID != mad.GID{}
	return umadio.Want{Device: c.Device, Number: c.Port, AnyLink: byGID, AnySM: byGID || c.SMLID != 0}
}

func openUmad(ctx context.Context, c Config) (*Target, error) {
	ports, err := umadio.Host{}.FindAll(c.Want())
	if err == nil {
		err = ports[0].CheckAccess() // before any plan is printed
	}
	switch {
	case errors.Is(err, umadio.ErrNoDevice):
		return nil, fmt.Errorf("%w\nWithout hardware, use --target lab (OpenSM on a simulated fabric), --target ibsim (a running ibsim) or --target model (needs nothing)", err)
	case err != nil:
		return nil, fmt.Errorf("%w\nFor a remedy, run: ibstress doctor", err)
	}
	port := ports[0]
	// The local port must be in the partition, but the SM's need not: requests travel in the default one.
	if _, err := port.RouteToSA(c.PKey); err != nil {
		return nil, err
	}
	plain, err := port.RouteToSA(0)
	if err != nil {
		return nil, err
	}
	if plain.Fixed = c.Want().AnySM; c.SMLID != 0 {
		plain.LID = c.SMLID
	}
	t := &Target{
		Name: Umad, Note: "a real port, " + port.String(), RMPP: true, CarriesGRH: true, Guarded: !c.Force, GRH: c.SMGID, Port: port,
		Local: Local{Name: port.String(), GUID: port.GUID(), Prefix: port.Prefix(), LID: port.LID, SMLID: plain.LID},
	}
	if t.Fabric = (foreign{}); !plain.Fixed {
		t.OtherFabrics = otherFabrics(ports, func(p umadio.Port) uint64 { return askSMGUID(ctx, p) })
		t.smLID = func() uint16 {
			now, _ := umadio.Host{}.Find(umadio.Want{Device: port.Device, Number: port.Number}) // 0 while it is down
			return now.SMLID
		}
	}
	route := func() umadio.Route {
		if t.GRH == (mad.GID{}) {
			return plain
		}
		return plain.WithGRH(port, t.GRH)
	}
	t.connect = func(n int) (Conn, error) {
		whose := ""
		if c.RanksOnHost > 1 {
			n, whose = n*c.RanksOnHost, fmt.Sprintf(", of the %d ranks on this host,", c.RanksOnHost)
		}
		// Each worker needs one request for its load and one for a probe.
		if limit := port.SACap(); limit.Requests > 0 && n > max(limit.Requests/2, 1) {
			return nil, exit.Usagef("%d workers%s are too many for the %d SA requests that the kernel lets %v have in flight: use fewer, or raise %s",
				n, whose, limit.Requests, port, limit.File)
		}
		transport, err := umadio.NewTransport(port, route())
		if err != nil {
			return nil, err
		}
		transport.ShareCap(n)
		return transport, nil
	}
	t.listen = func() (Conn, error) { return asConn(umadio.NewListener(port, route())) }
	return t, nil
}
