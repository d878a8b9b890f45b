package doctor

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"ibstress/umadio"
)

// The methods lie at both ends of the mask's first word, and at the start of its second.
var (
	methods     = umadio.MethodSet(1, 63, 64)
	plainAgent  = umadio.Agent{Class: 0x2f, ClassVersion: 1, Methods: methods}
	vendorAgent = umadio.Agent{Class: 0x4f, ClassVersion: 1, Methods: methods, RMPPVersion: 1, OUI: 0x001405}
)

// registration is one of the ways in which the kernel takes an agent.
type registration struct {
	Check
	agent    umadio.Agent
	register func(*umadio.File, umadio.Agent) (umadio.AgentID, error)
}

var registrations = []registration{
	{Check{Name: "register_old", Title: "old ioctl"}, plainAgent, (*umadio.File).RegisterOld},
	{Check{Name: "register_old_vendor", Title: "old ioctl, vendor"}, vendorAgent, (*umadio.File).RegisterOld},
	{Check{Name: "register_new", Title: "new ioctl"}, vendorAgent, (*umadio.File).RegisterNew},
	{Check{Name: "register_fallback", Title: "fall-back to old"}, vendorAgent, func(f *umadio.File, a umadio.Agent) (umadio.AgentID, error) {
		f.RefuseNew()
		return f.Register(a)
	}},
}

func (r *Report) skipRegistrations(reason string) {
	for _, way := range registrations {
		r.skip(reason, way.Check)
	}
}

func (way registration) check(p umadio.Port) Check {
	switch err := way.try(p); {
	case errors.Is(err, unix.ENOTTY):
		return way.fail(err, "this kernel lacks the ioctl; loads need only one of the two")
	case errors.Is(err, unix.EINVAL):
		return way.fail(err, "another program may hold these methods on the port, such as a second doctor; try again")
	case err != nil:
		return way.fail(err, "look for ib_umad's messages in dmesg")
	}
	detail := fmt.Sprintf("class %#02x, methods 1, 63 and 64", way.agent.Class)
	if way.agent.OUI != 0 {
		detail += fmt.Sprintf(", RMPP %d, OUI %#06x", way.agent.RMPPVersion, way.agent.OUI)
	}
	return way.pass(detail)
}

func (way registration) try(p umadio.Port) error {
	f, err := p.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	id, err := way.register(f, way.agent)
	if err != nil {
		return err
	}
	return f.Unregister(id)
}
