package results

import (
	"cmp"
	"fmt"
	"strings"

	"ibstress/internal/human"
)

// Failover is the timeline of a storm of hosts. Of several rounds or ranks, it is the slowest one's.
type Failover struct {
	// Cause is none, restart, crash, stop, handover, failback, power-on or reboot.
	Cause string `json:"cause"`
	// These run from the start of the phase, and are 0 if they never came: the old master
	// was down, the new one master, it reached the first and the last host, and its SA was open.
	DownNS      int64 `json:"down_ns,omitempty"`
	MasterNS    int64 `json:"master_ns,omitempty"`
	FirstToldNS int64 `json:"first_told_ns,omitempty"`
	LastToldNS  int64 `json:"last_told_ns,omitempty"`
	OpenNS      int64 `json:"open_ns,omitempty"`
	// These add up to the time at which the last port was back, or given up. It waited for a new
	// master, for that one's sweep, for the last event that hit it or a peer, for answers from the
	// open SA, in its own back-off, and for the switches to carry its groups and paths.
	TakeoverNS int64 `json:"takeover_ns"`
	RoutingNS  int64 `json:"routing_ns"`
	PortNS     int64 `json:"port_ns,omitempty"`
	QueueNS    int64 `json:"queue_ns"`
	AsleepNS   int64 `json:"asleep_ns"`
	TablesNS   int64 `json:"tables_ns,omitempty"`
	// OwnLIDs says that each port asked from its own LID, and not through one port as a proxy.
	OwnLIDs bool `json:"own_lids"`
	// Notes say how the hosts differed from Linux's.
	Notes []string `json:"notes,omitempty"`
}

// TotalNS returns when the last port was back, or given up.
func (f *Failover) TotalNS() int64 {
	return f.TakeoverNS + f.RoutingNS + f.PortNS + f.QueueNS + f.AsleepNS + f.TablesNS
}

// slower returns the one that took longer. Either may be nil.
func (f *Failover) slower(other *Failover) *Failover {
	if f == nil || other != nil && other.TotalNS() > f.TotalNS() {
		return other
	}
	return f
}

// hasCause reports whether the run replaced the SM. f may be nil.
func (f *Failover) hasCause() bool {
	return f != nil && f.Cause != "none" && f.Cause != "power-on" && f.Cause != "reboot"
}

// takeover says what became of the SM.
func (f *Failover) takeover() string {
	at := func(what string, ns int64) string {
		if ns == 0 {
			return what + " not by the end"
		}
		return what + " at " + human.Duration(ns)
	}
	return at("old SM down", f.DownNS) + ", " + at("new master", f.MasterNS) + ", " + at("SA open", f.OpenNS)
}

// spent says where the time of the last port went. With ours, requests waited long to leave.
func (f *Failover) spent(ours bool) string {
	queue := "waiting for the SA's answers"
	if ours {
		queue = "waiting for ibstress or the SA"
	}
	var parts []string
	add := func(ns int64, where string) {
		if ns > 0 {
			parts = append(parts, human.Duration(ns)+" "+where)
		}
	}
	add(f.TakeoverNS, "waiting for a new master")
	add(f.RoutingNS, "in its sweep")
	add(f.PortNS, "until the last event that hit it or a peer")
	add(f.QueueNS, queue)
	add(f.AsleepNS, "in the host's back-off")
	add(f.TablesNS, "waiting for the switches' tables")
	return strings.Join(parts, ", ")
}

// storm writes the lines of a storm, and nothing for another load.
func (p *page) storm(l folded) {
	if !l.Storm {
		return
	}
	f := cmp.Or(l.Failover, &Failover{Cause: "none"}) // an earlier release saved none
	if f.hasCause() {
		p.row("takeover", f.takeover())
	}
	if f.FirstToldNS > 0 && p.verbose {
		p.row("", fmt.Sprintf("it reached the hosts from %s to %s",
			human.Duration(f.FirstToldNS), human.Duration(f.LastToldNS)))
	}
	p.back(l.Back)
	if l.by != ByRanks {
		p.row("time spent", f.spent(l.by != "" || l.hasRate() || l.Plan != nil && l.Plan.BehindNS > f.QueueNS/20))
	}
	p.row("hosts", f.Notes...)
}
