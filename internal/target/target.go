// Package target opens what SA requests are sent to: a real port, a running
// ibsim, a lab of its own, or the model.
package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/internal/fabric"
	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/umadio"
)

// The names of the targets.
const (
	Umad  = "umad"
	Ibsim = "ibsim"
	Lab   = "lab"
	Model = "model"
)

// DefaultWindow is the most that one load on one worker has in flight unasked, in a closed loop.
const DefaultWindow = 128

// Default returns the target of a command that names none: ibsim under
// ibsim-run and in a lab, and else a real port.
func Default() string {
	if os.Getenv("IBSTRESS_LAB") != "" || strings.Contains(os.Getenv("LD_PRELOAD"), "umad2sim") {
		return Ibsim
	}
	return Umad
}

// Config says which target to open, and how.
type Config struct {
	Name string
	// Device and Port choose the local port; empty and 0 mean any.
	Device string
	Port   int
	// PKey is the partition; 0 means the default one.
	PKey uint16
	// SMLID and SMGID address the SA by hand, if they are not zero. SMGID implies a GRH.
	SMLID uint16
	SMGID mad.GID
	Force bool
	// Ranks is the number of processes that share an ibsim, and RanksOnHost of those that share a real port; 0 means 1.
	Ranks, RanksOnHost int
	// OneWindow says that DefaultWindow requests in flight will do, which leaves the rest of an ibsim to other runs.
	OneWindow bool
	Lab       lab.Config
	Model     model.Config
}

// Conn is one worker's connection.
type Conn interface {
	engine.Transport
	Close() error
}

// asConn keeps a nil pointer from becoming a Conn that is not nil.
func asConn[C Conn](conn C, err error) (Conn, error) {
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Local is the port that requests leave from.
type Local struct {
	Name         string
	GUID, Prefix uint64
	LID, SMLID   uint16
}

// GID returns the GID that a port GUID has on the local subnet.
func (l Local) GID(guid uint64) mad.GID { return mad.MakeGID(l.Prefix, guid) }

// Target is an open target.
type Target struct {
	Name string
	// Note says what is real about it, and Simulated that its SA is not.
	Note      string
	Simulated bool
	Local     Local
	LabLink
	// OwnLIDs says that a request can come from any port's LID, as a real host's does.
	OwnLIDs bool
	// RMPP says that tables arrive whole, and CarriesGRH that a GRH does.
	RMPP, CarriesGRH bool
	// Guarded marks what may be a production fabric, unless the user has lifted the guards.
	Guarded bool
	// Disposable marks a fabric that was made for this target, and ends with it.
	Disposable bool
	Fabric     Fabric
	// Port is the kernel's, on a real port. OtherFabrics is a warning if it was chosen among ports under different SMs.
	Port         umadio.Port
	OtherFabrics string
	// GRH is the destination of every request's GRH, or zero if they have none.
	// A change holds for the connections opened after it.
	GRH mad.GID

	// Reaches reports whether the cables and tables take a request from one LID to another, and its reply back.
	// It is nil unless the fabric is our own. Workers may call it, until Close.
	Reaches func(fromLID, toLID uint16) bool
	// Wiring is likewise nil, or the fabric's.
	Wiring *fabric.Wiring

	// view is the connection behind those two.
	view  Conn
	trail trail
	// connect opens one of n connections that will be used side by side.
	connect func(n int) (Conn, error)
	listen  func() (Conn, error)
	smLID   func() uint16
	// Crowded says that other runs have left this one less of an ibsim's backlog than it wanted.
	Crowded bool
	// backlog is the requests that it may have at an ibsim, and claims its tickets for them.
	backlog int
	claims  []int
}

// Open opens a target. The context covers only that: it stays until Close.
func Open(ctx context.Context, c Config) (*Target, error) {
	switch c.Name {
	case Umad:
		return openUmad(ctx, c)
	case Ibsim:
		return openIbsim(c)
	case Lab:
		return openLab(ctx, c)
	case Model:
		return openModel(c), nil
	}
	return nil, fmt.Errorf("no such target as %q", c.Name)
}

// Connect opens a connection for each of n workers. The caller closes them.
func (t *Target) Connect(n int) ([]Conn, error) {
	var conns []Conn
	for range n {
		conn, err := t.connect(n)
		if err != nil {
			return nil, errors.Join(err, CloseAll(conns))
		}
		if t.Link != "" {
			conn = trailed{conn, &t.trail}
		}
		conns = append(conns, conn)
	}
	return conns, nil
}

// CloseAll closes connections.
func CloseAll(conns []Conn) error {
	var errs []error
	for _, conn := range conns {
		errs = append(errs, conn.Close())
	}
	return errors.Join(errs...)
}

// Listen opens a connection that receives the SA's Reports and can answer them.
func (t *Target) Listen() (Conn, error) {
	return t.listen()
}

// GUIDs returns the CA ports if the target has made the fabric itself, and else nil.
func (t *Target) GUIDs() []uint64 { return t.Fabric.GUIDs() }

// SMLID returns the LID of the SM that the local port has now, or 0 if it cannot be read. It sends no MAD.
func (t *Target) SMLID() uint16 {
	if t.smLID == nil {
		return t.Local.SMLID
	}
	return t.smLID()
}

// Close frees the target for other runs, or removes its lab if it has started one.
func (t *Target) Close() error {
	for _, fd := range t.claims {
		_ = unix.Close(fd)
	}
	t.claims = nil
	var err error
	if t.view != nil {
		err = t.view.Close()
		t.view, t.smLID = nil, nil
	}
	return errors.Join(err, t.Fabric.Close())
}
