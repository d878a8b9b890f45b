package lab

import (
	"cmp"
	"context"
	"slices"

	"ibstress/internal/fabric"
	"ibstress/internal/link"
	"ibstress/internal/topology"
)

// direct is our own fabric, behind the direct link.
type direct struct {
	*link.Server
	layout  *layout
	dir     string
	preload string
	library *link.Library // nil if the Config names the preload
	// sets is nil unless the master is being replaced. The fabric's lock guards it.
	sets *portSets
	own  ownTime
}

// startDirect returns a noDirectLink before it has changed the subnet, if it does.
func (l *Lab) startDirect(ctx context.Context, c Config, s *subnet) (err error) {
	d := &direct{dir: l.LinkDir(), preload: c.LinkPreload}
	defer func() {
		if err != nil && l.direct == nil {
			d.close()
		}
	}()
	if d.preload == "" {
		d.library, err = link.Find(ctx, d.dir, func() { c.progress("building the direct link's library") })
		if err != nil {
			return noDirectLink{err}
		}
		d.preload = d.library.Preload()
	}
	if err := cmp.Or(link.Probe(ctx, l.opensm, d.preload, environ(sanitizerEnv(true)...)), link.CheckLimits()); err != nil {
		return noDirectLink{err}
	}
	s.fitLinks(l.conf.fastest, "this OpenSM")
	if err := l.adopt(c, s, (*topology.Node).IsHost); err != nil {
		return err
	}
	d.layout = l.layout
	d.Server, err = link.Serve(d.dir, link.ServerConfig{
		Nodes: s.nodes, SMPLatency: c.SMPLatency, Host: l.host,
		Fabric: fabric.Config{MTU: c.PortMTU, MLIDs: c.MLIDs, OnPortSet: d.onPortSet},
	})
	if err != nil {
		return err
	}
	l.direct, l.network = d, d
	return l.serveConsole()
}

func (d *direct) onPortSet(port, sender fabric.PortID) {
	if d.sets != nil {
		d.sets.note(port, sender)
	}
}

func (d *direct) portOf(host string) fabric.PortID { return d.Port(d.layout.host(host)) }

// chooseClient returns the usual host of the clients, unless its partitions hide ports from it and another's do not.
func (d *direct) chooseClient(pkey uint16) (host string) {
	hosts := slices.Concat([]string{d.layout.client}, d.layout.hosts)
	d.Inspect(func(f *fabric.Fabric) {
		ports := make([]fabric.PortID, len(hosts))
		for i, host := range hosts {
			ports[i] = f.Port(host, d.layout.nodes[host].port)
		}
		host = hosts[max(f.FirstThatSeesAll(ports, pkey), 0)]
	})
	return host
}

func (d *direct) launcher() (env, words []string) {
	return []string{"LD_PRELOAD=" + d.preload, link.EnvDir + "=" + d.dir}, nil
}

func (d *direct) moveCables(a Action) error {
	d.Change(func(f *fabric.Fabric) { f.SetCable(f.Port(a.Node, a.Port), a.Kind == Relink) })
	return nil
}

// forget has nothing to do: the server sees a program end.
func (*direct) forget(int) {}

func (d *direct) isSAOpen(ctx context.Context, host string) (bool, error) {
	conn, err := link.Dial(link.Config{Dir: d.dir, Host: host})
	if err != nil {
		return false, err
	}
	defer conn.Close()
	if port := conn.Address(); !port.Active || port.SMLID != port.LID {
		return false, nil
	}
	return answers(ctx, conn)
}

func (d *direct) close() {
	if d.Server != nil {
		d.Close()
	}
	if d.library != nil {
		_ = d.library.Close() // it was only read
	}
}
