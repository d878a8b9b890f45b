package target

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"ibstress/internal/lab"
	"ibstress/internal/link"
	"ibstress/umadio"
)

// openIbsim opens the lab that this process runs in, or else the user's own simulator.
func openIbsim(c Config) (*Target, error) {
	socket := cmp.Or(os.Getenv("IBSIM_SOCKNAME"), "sim")
	over, dir := lab.EnclosingLink()
	t, err := onSimulator(over, dir, umadio.SimConfig{Socket: socket, Host: os.Getenv(link.EnvHost)}, c)
	if err != nil {
		return nil, err
	}
	t.Name, t.Note = Ibsim, "a real SM, "+t.Note
	if l := attachedLab(); l != nil {
		t.Fabric = l
	}
	if t.Link == link.Direct {
		return t, nil
	}
	want := umadio.SimBacklog / max(c.Ranks, 1)
	if c.OneWindow {
		want = min(want, oneWindow)
	}
	if err := t.claim(socket, want); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

const (
	// oneWindow is the backlog for DefaultWindow and the engine's probes.
	oneWindow = DefaultWindow + 8
	// A ticket is so much of ibsim's backlog, and a worker needs leastBacklog.
	ticket, leastBacklog = 4, 8
)

// claim takes as much of ibsim's backlog as it wants and other runs have left.
// A ticket is an abstract socket, which the kernel frees however the process ends.
func (t *Target) claim(socket string, want int) error {
	for n := 0; n < umadio.SimBacklog/ticket && len(t.claims) < want/ticket; n++ {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("claim a part of ibsim: %w", err)
		}
		if unix.Bind(fd, &unix.SockaddrUnix{Name: fmt.Sprintf("@%s:ibstress%d", socket, n)}) == nil {
			t.claims = append(t.claims, fd)
		} else {
			_ = unix.Close(fd)
		}
	}
	t.backlog, t.Crowded = len(t.claims)*ticket, len(t.claims) < want/ticket
	return nil
}

func onIbsim(c umadio.SimConfig) (*Target, error) {
	sim, err := umadio.DialSim(c)
	if err != nil {
		return nil, err
	}
	port := sim.Port()
	if err := sim.Close(); err != nil {
		return nil, err
	}
	if !port.Active || port.SMLID == 0 {
		return nil, fmt.Errorf("the port of %s on ibsim is not active: no SM has brought the fabric up", port.Host)
	}
	t := &Target{
		Local:   Local{Name: port.Host, GUID: port.GUID, Prefix: port.Prefix, LID: port.LID, SMLID: port.SMLID},
		backlog: umadio.SimBacklog, Fabric: foreign{}, Note: "on a fabric simulated by ibsim",
	}
	t.smLID = func() uint16 {
		sim, err := umadio.DialSim(c)
		if err != nil {
			return 0
		}
		defer sim.Close()
		return sim.Port().SMLID
	}
	t.Link = link.Ibsim
	t.connect = func(n int) (Conn, error) {
		shared := c
		if shared.Backlog = t.backlog / n; shared.Backlog < leastBacklog {
			return nil, errors.New("other runs have all the requests in flight that this ibsim can take without a deadlock: wait for them, or put the loads side by side in a profile")
		}
		return asConn(umadio.DialSim(shared))
	}
	t.listen = func() (Conn, error) {
		listener := c
		listener.Unsolicited = true
		return asConn(umadio.DialSim(listener))
	}
	return t, nil
}
