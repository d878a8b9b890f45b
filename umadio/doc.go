// Package umadio moves batches of MADs between an engine's worker and a subnet
// administrator: through the kernel's ib_umad driver, or through ibsim.
//
// On a real port, Host.Find picks the port, Port.RouteToSA addresses the SA, and
// NewTransport gives each worker descriptors and agents of its own. A Listener
// receives the SA's Reports. File is the layer below both, for a program that
// registers other agents. None of it needs libibumad or cgo.
package umadio

import "errors"

// The causes that a user must tell apart. Errors wrap them, and add the details.
var (
	// ErrNoDevice means that the host lacks the driver, the device or the port.
	ErrNoDevice = errors.New("no InfiniBand device")
	// ErrNoSubnet means that the port exists, but no SA can be reached through it.
	ErrNoSubnet = errors.New("no subnet")
	// ErrPermission means that this process may not open the port.
	ErrPermission = errors.New("no permission")
	// ErrRemoved means that the device went away while it was open.
	ErrRemoved = errors.New("the device was removed")
	// ErrClaimed means that another agent on the port receives the method already.
	ErrClaimed = errors.New("the method is claimed by another agent")
	// ErrNoPKey means that the port is not in the partition asked for.
	ErrNoPKey = errors.New("no such partition")
)
