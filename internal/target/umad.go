package target

import (
	"errors"
	"fmt"

	"ibstress/internal/mad"
	"ibstress/umadio"
)

// Want returns what the configuration asks of a real port.
func (c Config) Want() umadio.Want {
	byGID := c.SMGID != mad.GID{}
	return umadio.Want{Device: c.Device, Number: c.Port, AnyLink: byGID, AnySM: byGID || c.SMLID != 0}
}

func openUmad(c Config) (*Target, error) {
	port, err := umadio.Host{}.Find(c.Want())
	if err == nil {
		err = port.CheckAccess() // before any plan is printed
	}
	switch {
	case errors.Is(err, umadio.ErrNoDevice):
		return nil, fmt.Errorf("%w\nWithout hardware, use --target lab (OpenSM on a simulated fabric), --target ibsim (a running ibsim) or --target model (needs nothing)", err)
	case err != nil:
		return nil, fmt.Errorf("%w\nFor a remedy, run: ibstress doctor", err)
	}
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
		Name: Umad, Note: "a real port, " + port.String(), RMPP: true, CarriesGRH: true, Guarded: !c.Force, GRH: c.SMGID,
		Local: Local{Name: port.String(), GUID: port.GUID(), Prefix: port.Prefix(), LID: port.LID, SMLID: plain.LID},
	}
	if t.Fabric = (foreign{}); !plain.Fixed {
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
	t.connect = func(int) (Conn, error) { return asConn(umadio.NewTransport(port, route())) }
	t.listen = func() (Conn, error) { return asConn(umadio.NewListener(port, route())) }
	return t, nil
}
