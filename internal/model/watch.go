package model

import (
	"slices"
	"time"

	subnet "ibstress/internal/fabric"
	"ibstress/mad"
)

// defaultKeys is the P_Key table of every port.
var defaultKeys = []uint16{mad.DefaultPKey}

// Watch has notify called for each event at the hosts' ports, as a lab's does, until stop.
// It must not use the model.
func (sa *SA) Watch(notify func(subnet.Event)) (stop func()) {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	watcher := &notify
	sa.watchers = append(sa.watchers, watcher)
	for node := range sa.Hosts {
		notify(sa.portEvent(subnet.Snapshot, node))
	}
	notify(subnet.Event{Kind: subnet.SMUp, Time: time.Now(), Port: subnet.PortState{SMLID: sa.lid(smNode)}})
	return func() {
		sa.mu.Lock()
		defer sa.mu.Unlock()
		sa.watchers = slices.DeleteFunc(sa.watchers, func(other *func(subnet.Event)) bool { return other == watcher })
	}
}

func (sa *SA) portEvent(kind subnet.EventKind, node int) subnet.Event {
	up := !sa.absent(node)
	port := subnet.PortState{LID: sa.lid(node), SMLID: sa.lid(smNode), Up: up, Active: up, PKeys: defaultKeys}
	return subnet.Event{Kind: kind, Time: time.Now(), GUID: sa.guid(node), Port: port}
}

// raise tells the watchers of an event at a host's port. The caller holds the lock.
func (sa *SA) raise(kind subnet.EventKind, node int) {
	for _, notify := range sa.watchers {
		(*notify)(sa.portEvent(kind, node))
	}
}

// Reregister forgets all memberships, and asks every host to register again, as a new master does.
func (sa *SA) Reregister() {
	sa.LoseMemberships()
	sa.mu.Lock()
	defer sa.mu.Unlock()
	for node := range sa.Hosts {
		if !sa.absent(node) {
			sa.raise(subnet.Reregister, node)
		}
	}
}
