package lab

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"ibstress/results"
)

// Stages returns those of every heavy sweep since the lab began to start, in the order of time. ibsim shows none.
func (l *Lab) Stages() []results.Stage {
	if l.direct == nil {
		return nil
	}
	actions := slices.DeleteFunc(l.Status().Events, func(e Event) bool { return e.Name == Freeze || !slices.Contains(Kinds, e.Name) })
	var stages []results.Stage
	var quietFrom time.Time
	for _, stage := range l.direct.Stages() {
		// An action's own stage lasts until the next sweep begins, unless it came during another.
		cause := slices.IndexFunc(actions, func(e Event) bool { return e.Time.After(quietFrom) && e.Time.Before(stage.Start) })
		if cause >= 0 && stage.Name == results.StageDiscover {
			at := actions[cause].Time
			stages = append(stages, results.Stage{Name: results.StageDetect, Start: at, DurationNS: int64(stage.Start.Sub(at))})
		}
		stages = append(stages, stage)
		quietFrom = stage.Start.Add(time.Duration(stage.DurationNS))
	}
	for i, stage := range stages {
		end := stage.Start.Add(time.Duration(stage.DurationNS))
		stages[i].OwnNS = min(int64(l.direct.own.until(end)-l.direct.own.until(stage.Start)), stage.DurationNS)
	}
	return stages
}

// FabricCPU returns the CPU time that our own fabric has used, or 0 on ibsim.
func (l *Lab) FabricCPU() time.Duration {
	if l.direct == nil {
		return 0
	}
	return l.direct.CPU()
}

// ownTime is the time for which ibstress can have held up the SMs. In any interval, that is no more
// than its own CPU time, and no more than what the SMs have waited for a CPU or for the fabric.
type ownTime struct {
	mu sync.Mutex
	// guests are the ibstress processes that run in the lab, by their ids.
	guests []int
	totals []ownTotal
}

type ownTotal struct {
	at    time.Time
	total time.Duration
}

func (o *ownTime) addGuest(pid int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if pid > 0 && pid != os.Getpid() && !slices.Contains(o.guests, pid) {
		o.guests = append(o.guests, pid)
	}
}

// cpu returns the CPU time of ibstress and of the guests that still run.
func (o *ownTime) cpu() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	used, _ := cpuTime(os.Getpid())
	o.guests = slices.DeleteFunc(o.guests, func(pid int) bool {
		cpu, err := cpuTime(pid)
		used += cpu
		return err != nil
	})
	return used
}

func (o *ownTime) add(at time.Time, more time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(o.totals); n > 0 {
		more += o.totals[n-1].total
	}
	o.totals = append(o.totals, ownTotal{at, more})
}

// until returns the total at a time.
func (o *ownTime) until(at time.Time) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	i, _ := slices.BinarySearchFunc(o.totals, at, func(t ownTotal, at time.Time) int { return t.at.Compare(at) })
	if i == 0 {
		return 0
	}
	before := o.totals[i-1]
	if i == len(o.totals) {
		return before.total
	}
	after := o.totals[i]
	share := float64(at.Sub(before.at)) / float64(after.at.Sub(before.at))
	return before.total + time.Duration(share*float64(after.total-before.total))
}

// trackOwnTime adds to the fabric's ownTime while an SM sweeps, until the lab is closed.
func (l *Lab) trackOwnTime() {
	const every = 50 * time.Millisecond
	d := l.direct
	var wasSweeping bool
	var cpuBefore, waitBefore time.Duration
	for sleep(l.life, every) == nil {
		var sms []*process
		var sweeping bool
		l.locked(func() {
			sms = l.processes()
			sweeping = l.replacing || d.Sweeping(d.portOf(l.master.host))
		})
		if !sweeping && !wasSweeping {
			continue
		}
		cpu, wait := d.own.cpu(), d.CPU()
		for _, sm := range sms {
			wait += sm.runQueueTime()
		}
		var own time.Duration
		if wasSweeping { // a process that has ended takes its totals with it
			own = max(min(cpu-cpuBefore, wait-waitBefore), 0)
		}
		d.own.add(time.Now(), own)
		cpuBefore, waitBefore = cpu, wait
		wasSweeping = sweeping
	}
}

// runQueueTime returns how long the threads of p have waited for a CPU, all together.
func (p *process) runQueueTime() (waited time.Duration) {
	p.threads("schedstat", func(_ string, text []byte) {
		if fields := bytes.Fields(text); len(fields) > 1 {
			ns, _ := strconv.ParseInt(string(fields[1]), 10, 64)
			waited += time.Duration(ns)
		}
	})
	return waited
}
