package study

import (
	"cmp"
	"time"

	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/workload"
)

// The smallest fabric, and the largest model, that a search tries unasked.
const (
	leastPorts = 16
	modelBound = 1 << 17
)

// prepareSizing completes a search for the largest fabric. A typed --ports is its start.
func (s *Study) prepareSizing(search *Search) error {
	spec, err := s.template.Spec()
	if err != nil {
		return err
	}
	if _, ok := typed(s.template, Ports); ok {
		search.Start = float64(spec.Ports)
	}
	search.Min = cmp.Or(search.Min, min(leastPorts, search.Start, cmp.Or(search.Max, leastPorts)))
	if search.Max == 0 && spec.Target == job.Lab {
		search.Max = lab.MaxPorts
	}
	search.Max = cmp.Or(search.Max, max(modelBound, search.Start, search.Min))
	s.adjust = giveUpSoon
	return nil
}

// giveUpSoon ends a storm at twice the time in which all its ports must be back: it has failed by then.
func giveUpSoon(spec *job.Spec) {
	for _, limit := range spec.Require {
		bound, ok := limit.AllBackWithin()
		if !ok {
			continue
		}
		for _, phase := range spec.Phases {
			for _, l := range phase.Loads {
				if storm, ok := l.Load.(*workload.Failover); ok && storm.GiveUp == 0 {
					storm.GiveUp = max(2*bound, time.Second)
				}
			}
		}
	}
}
