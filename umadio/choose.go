package umadio

import (
	"fmt"
	"slices"
	"strings"
)

// Want narrows the choice of a port. The zero value takes the first that has an SA.
type Want struct {
	// Device is a name such as mlx5_0, or empty for any.
	Device string
	// Number is a port's number, or 0 for any.
	Number int
	// AnyLink accepts a link layer other than InfiniBand.
	AnyLink bool
	// AnySM accepts a port that knows of no subnet manager.
	AnySM bool
}

// capSMDisabled marks, among the devices of a multi-plane adapter, the one for SA traffic.
const capSMDisabled = 0x400

// Find returns the first active port that fits. Unlike libibumad it takes the
// devices in a fixed order, and never settles for a port that cannot work.
func (h Host) Find(w Want) (Port, error) {
	ports, err := h.FindAll(w)
	if err != nil {
		return Port{}, err
	}
	return ports[0], nil
}

// FindAll returns all the active ports that fit, or an error if there is none.
// The devices of a multi-plane adapter count as one.
func (h Host) FindAll(w Want) ([]Port, error) {
	all := h.Ports()
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: %s lists none", ErrNoDevice, h.path("sys/class/infiniband"))
	}
	if err := h.CheckDriver(); err != nil {
		return nil, err
	}
	var usable []Port
	var names, faults []string
	for _, p := range all {
		names = append(names, p.String())
		if !w.Names(p) {
			continue
		}
		switch fault, plane := w.fault(p), slices.IndexFunc(usable, func(u Port) bool { return u.GUID() == p.GUID() }); {
		case fault != "":
			faults = append(faults, p.String()+" "+fault)
		case plane < 0:
			usable = append(usable, p)
		case p.capabilities&^usable[plane].capabilities&capSMDisabled != 0:
			usable[plane] = p
		}
	}
	switch {
	case len(usable) > 0:
		return usable, nil
	case len(faults) > 0:
		return nil, fmt.Errorf("%w: %s", ErrNoSubnet, strings.Join(faults, "; "))
	}
	return nil, fmt.Errorf("%w matches %s: this host has %s", ErrNoDevice, w.describe(), strings.Join(names, ", "))
}

// Names reports whether a port has the device and number asked for, whatever its state.
func (w Want) Names(p Port) bool {
	return (w.Device == "" || w.Device == p.Device) && (w.Number == 0 || w.Number == p.Number)
}

// fault says why a port will not do, or nothing if it will.
func (w Want) fault(p Port) string {
	switch {
	case p.LinkLayer != InfiniBand && !w.AnyLink:
		return "is " + p.LinkLayer + ", which has no SA"
	case p.State == PortInit:
		return "is Initializing: no subnet manager has configured it"
	case p.State != PortActive:
		return "is " + p.State.String()
	case p.SMLID == 0 && !w.AnySM:
		return "knows of no subnet manager"
	case p.Node == "":
		return "has no umad device"
	}
	return ""
}

func (w Want) describe() string {
	switch {
	case w.Number == 0:
		return fmt.Sprintf("%q", w.Device)
	case w.Device == "":
		return fmt.Sprintf("port %d", w.Number)
	}
	return fmt.Sprintf("%q port %d", w.Device, w.Number)
}
