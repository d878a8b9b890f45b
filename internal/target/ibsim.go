package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"ibstress/internal/lab"
	"ibstress/umadio"
)

func openIbsim(c Config) (*Target, error) {
	t, err := attach(umadio.SimConfig{Socket: os.Getenv("IBSIM_SOCKNAME"), Host: os.Getenv("SIM_HOST"), SMLID: c.SMLID}, c.Ranks)
	if err != nil {
		return nil, err
	}
	t.Name, t.Note = Ibsim, "a real SM, on a fabric simulated by ibsim"
	t.Console, _ = lab.Attach()
	if err := t.claim(c); err != nil && !c.Force {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// claim keeps two runs from one ibsim, since each would fill its backlog. A rank
// binds the abstract socket of its number, and a lone run those of all ranks;
// the kernel frees them however the process ends.
func (t *Target) claim(c Config) error {
	first, limit := 0, umadio.SimClients
	if c.Ranks > 1 {
		first, limit = c.Rank, c.Rank+1
	}
	for rank := first; rank < limit; rank++ {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err == nil {
			t.claims = append(t.claims, fd)
			err = unix.Bind(fd, &unix.SockaddrUnix{Name: fmt.Sprintf("@%s:ibstress%d", cmp.Or(os.Getenv("IBSIM_SOCKNAME"), "sim"), rank)})
		}
		if errors.Is(err, unix.EADDRINUSE) {
			return errors.New("another run is using this ibsim, and two together can deadlock it: put the loads side by side in a profile, or take the risk with --force")
		} else if err != nil {
			return fmt.Errorf("claim ibsim: %w", err)
		}
	}
	return nil
}

func openLab(ctx context.Context, c Config) (*Target, error) {
	l, err := lab.Start(ctx, c.Lab)
	if err != nil {
		return nil, err
	}
	t, err := OnLab(l)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return t, nil
}

// OnLab returns a target for a running lab, which its Close then ends.
func OnLab(l *lab.Lab) (*Target, error) {
	t, err := attach(umadio.SimConfig{Socket: l.SockName(), Host: l.Host()}, 1)
	if err != nil {
		return nil, err
	}
	t.Name, t.Note = Lab, "a real SM ("+l.Version()+"), on a fabric simulated by ibsim"
	t.Lab, t.Console = l, l.Console()
	return t, nil
}

func attach(c umadio.SimConfig, ranks int) (*Target, error) {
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
	return &Target{
		Local: Local{Name: port.Host, GUID: port.GUID, Prefix: port.Prefix, LID: port.LID, SMLID: port.SMLID},
		connect: func(n int) (Conn, error) {
			shared := c
			shared.Backlog = umadio.SimBacklog / (n * max(ranks, 1))
			return asConn(umadio.DialSim(shared))
		},
		listen: func() (Conn, error) {
			listener := c
			listener.Unsolicited = true
			return asConn(umadio.DialSim(listener))
		},
	}, nil
}
