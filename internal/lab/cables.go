package lab

import (
	"fmt"
	"time"

	"ibstress/internal/fabric"
)

// Unlink pulls all the cables of a node. When it returns they are out; OpenSM
// notices in the sweep that follows.
func (l *Lab) Unlink(node string) error {
	_, err := l.Do(l.life, Action{Kind: Unlink, Node: node})
	return err
}

// Relink plugs in again the cables that Unlink pulled.
func (l *Lab) Relink(node string) error {
	_, err := l.Do(l.life, Action{Kind: Relink, Node: node})
	return err
}

// moveCables carries out an action that Check has passed.
func (l *Lab) moveCables(a Action) error {
	a.Node, _ = l.find(a.Node)
	at := l.record(a, a.Node)
	l.locked(func() {
		l.cablesMoved = at
		if a.Port == 0 || a.Port == l.nodes[a.Node].port {
			l.unlinked[a.Node] = a.Kind == Unlink
		}
	})
	if err := l.network.moveCables(a); err != nil {
		return fmt.Errorf("%s %s: %w", a.Kind, a.Node, err)
	}
	return nil
}

// isCutOff reports whether a host, or its switch, is unlinked. The caller holds the lock.
func (l *Lab) isCutOff(host string) bool { return l.unlinked[host] || l.unlinked[l.nodes[host].peer] }

// awaitsRoute reports whether a moved cable or a reboot keeps the clients from the master, which
// has yet to route them again. The caller holds the lock, and knows that neither is cut off.
func (l *Lab) awaitsRoute() (awaits bool) {
	if d := l.direct; d != nil && time.Since(l.cablesMoved) < l.patience {
		client, master := d.portOf(l.client), d.portOf(l.master.host)
		d.Inspect(func(f *fabric.Fabric) { awaits = !f.Reaches(client, master) })
	}
	return awaits
}
