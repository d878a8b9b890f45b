package results

import (
	"fmt"
	"strings"

	"ibstress/internal/human"
)

// Failover is the story of a storm of hosts. Of several rounds or ranks, it is the slowest one's.
type Failover struct {
	// Cause is none, restart, crash or handover.
	Cause string `json:"cause"`
	// These run from the start of the phase, and are 0 if they never came: the old master
	// was down, the new one master, it told the first and the last host, and its SA was open.
	DownNS      int64 `json:"down_ns,omitempty"`
	MasterNS    int64 `json:"master_ns,omitempty"`
	FirstToldNS int64 `json:"first_told_ns,omitempty"`
	LastToldNS  int64 `json:"last_told_ns,omitempty"`
	OpenNS      int64 `json:"open_ns,omitempty"`
	// These add up to the time at which the last port was back, or given up. It waited for a new
	// master, for that one's discovery and routing, for answers from the open SA, and in its own back-off.
	TakeoverNS int64 `json:"takeover_ns"`
	RoutingNS  int64 `json:"routing_ns"`
	QueueNS    int64 `json:"queue_ns"`
	AsleepNS   int64 `json:"asleep_ns"`
	// OwnLIDs says that each port asked from its own LID, and not through one port as a proxy.
	OwnLIDs bool `json:"own_lids"`
	// Notes say how the hosts differed from Linux's.
	Notes []string `json:"notes,omitempty"`
}

func (f *Failover) totalNS() int64 { return f.TakeoverNS + f.RoutingNS + f.QueueNS + f.AsleepNS }

// slower returns the story that took longer. Either may be nil.
func (f *Failover) slower(other *Failover) *Failover {
	if f == nil || other != nil && other.totalNS() > f.totalNS() {
		return other
	}
	return f
}

// takeover tells what became of the SM.
func (f *Failover) takeover() string {
	if f.Cause == "none" {
		return ""
	}
	at := func(what string, ns int64) string {
		if ns == 0 {
			return "never " + what
		}
		return what + " at " + human.Duration(ns)
	}
	told := "no host told"
	if f.FirstToldNS > 0 {
		told = fmt.Sprintf("telling hosts from %s to %s", human.Duration(f.FirstToldNS), human.Duration(f.LastToldNS))
	}
	return fmt.Sprintf("%s: %s, %s, %s, %s", f.Cause, at("down", f.DownNS), at("master", f.MasterNS), told, at("open", f.OpenNS))
}

// spent tells where the time went. With ours, requests waited long to leave.
func (f *Failover) spent(ours bool) string {
	queue := "in the SA's queue"
	if ours {
		queue = "in ibstress's queue or the SA's"
	}
	var parts []string
	for _, part := range []struct {
		ns    int64
		where string
	}{{f.TakeoverNS, "waiting for the takeover"}, {f.RoutingNS, "in discovery and routing"}, {f.QueueNS, queue}, {f.AsleepNS, "asleep in its back-off"}} {
		if part.ns > 0 {
			parts = append(parts, human.Duration(part.ns)+" "+part.where)
		}
	}
	if parts == nil {
		return ""
	}
	return "spent " + strings.Join(parts, ", ")
}

// storm writes the lines that lead the summary of a storm.
func (p *page) storm(l *Load) {
	f := l.Failover
	if f == nil { // saved by an earlier release
		p.back(l.Back, true, l.whose())
		return
	}
	p.row("takeover", f.takeover())
	p.back(l.Back, true, l.whose())
	p.row("last port", f.spent(l.whose() != "" || l.Plan != nil && (l.Plan.QPS > 0 || l.Plan.BehindNS > f.QueueNS/20)))
	hosts := f.Notes
	if f.OwnLIDs {
		hosts = append([]string{"each port asked from its own LID"}, hosts...)
	}
	p.row("hosts", hosts...)
}
