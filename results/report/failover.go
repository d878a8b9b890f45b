package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/internal/human"
	"ibstress/results"
)

// timeline is a storm from its cause to the last host.
type timeline struct {
	Steps []step
	Title string
	// Try says what to do about the longest step, and Command does it.
	Try, Command string
}

// step is a row of the timeline.
type step struct {
	Name, Took string
	Bars       []bar
	Longest    bool

	ns     int64
	remedy remedy
}

// bar is a stretch of the timeline, in percent of its length.
type bar struct{ Left, Width float64 }

// remedy is the option of OpenSM that bears most on a step: its default, and two values to set against each other.
type remedy struct{ option, standard, other string }

var (
	pollSooner  = remedy{"sminfo_polling_timeout", "10000", "1000"}
	moreSMPs    = remedy{"max_wire_smps", "4", "32"}
	shedSooner  = remedy{"max_msg_fifo_timeout", "10000", "500"}
	otherRoutes = remedy{"routing_engine", "minhop", "ftree"}
	withoutQoS  = remedy{"qos", "FALSE", "TRUE"}
)

// slowestStorm returns the round of a run's storms that took longest; nil if it has none.
func slowestStorm(r *results.Result) (phase *results.Phase, storm *results.Load) {
	for i := range r.Phases {
		for _, l := range r.Headline(&r.Phases[i]) {
			if l.Failover != nil && (storm == nil || l.Failover.TotalNS() > storm.Failover.TotalNS()) {
				phase, storm = &r.Phases[i], l
			}
		}
	}
	return phase, storm
}

// newTimeline returns nil for a run without a storm, and for ranks that each had their own.
func newTimeline(r run) *timeline {
	phase, storm := slowestStorm(r.Result)
	if storm == nil || storm.Failover.TotalNS() == 0 || r.diagnosis.SetBy.Rate == results.ByRanks {
		return nil
	}
	f := storm.Failover
	total, open := f.TotalNS(), f.TakeoverNS+f.RoutingNS
	t := &timeline{Title: "Until the last host was back: " + human.Duration(total)}
	if _, ok := r.AllBack(); !ok {
		t.Title = "Until the storm ended, with hosts missing: " + human.Duration(total)
	}
	add := func(name string, from, ns int64, remedy remedy) {
		if ns > 0 {
			t.add(name, ns, bar{100 * float64(from) / float64(total), 100 * float64(ns) / float64(total)}, remedy)
		}
	}
	var detection remedy
	if f.Cause == "crash" { // only then does a standby have to notice
		detection = pollSooner
	}
	for _, stage := range stagesOf(r.Result) {
		from := int64(stage.Start.Sub(phase.Start))
		if from < -int64(time.Millisecond) || from >= open {
			continue
		}
		remedies := map[results.StageName]remedy{
			results.StageDetect: detection, results.StageRouting: otherRoutes, results.StageQoS: withoutQoS,
		}
		remedy, special := remedies[stage.Name]
		if !special {
			remedy = moreSMPs
		}
		add("SM: "+stage.Name.Words(), max(from, 0), min(stage.DurationNS, open-from), remedy)
	}
	if len(t.Steps) == 0 {
		add("SM: until there is a new master", 0, f.TakeoverNS, detection)
		add("SM: its sweep", f.TakeoverNS, f.RoutingNS, moreSMPs)
	}
	var backOff remedy
	if _, collapsed := r.diagnosis.Finding(results.FindingCollapse); collapsed {
		backOff = shedSooner
	}
	asking := open + f.PortNS
	add("last host: until its port was ready", open, f.PortNS, remedy{})
	// These two alternate, and only their sums are known.
	add("last host: waiting for the SA", asking, f.QueueNS, shedSooner)
	add("last host: in its own back-off", asking+f.QueueNS, f.AsleepNS, backOff)
	add("last host: waiting for the switches", total-f.TablesNS, f.TablesNS, moreSMPs)
	t.advise(r.Result, storm)
	return t
}

func stagesOf(r *results.Result) []results.Stage {
	if r.SM == nil || r.SM.SMSetup == nil {
		return nil
	}
	return r.SM.Stages
}

// add puts a bar into the row of its name, as an SM may sweep more than once.
func (t *timeline) add(name string, ns int64, b bar, remedy remedy) {
	i := slices.IndexFunc(t.Steps, func(s step) bool { return s.Name == name })
	if i < 0 {
		i = len(t.Steps)
		t.Steps = append(t.Steps, step{Name: name, remedy: remedy})
	}
	s := &t.Steps[i]
	s.ns += ns
	s.Took, s.Bars = human.Duration(s.ns), append(s.Bars, b)
}

// advise marks the longest step, and on a lab makes the sweep that tries its remedy.
func (t *timeline) advise(r *results.Result, storm *results.Load) {
	longest := &t.Steps[0]
	for i := range t.Steps {
		if t.Steps[i].ns > longest.ns {
			longest = &t.Steps[i]
		}
	}
	longest.Longest = true
	remedy := longest.remedy
	if remedy.option == "" || r.Target != "lab" || r.SM == nil || r.SM.SMSetup == nil {
		return
	}
	now := cmp.Or(r.SM.Options[remedy.option], remedy.standard)
	other := remedy.other
	if now == other {
		other = remedy.standard
	}
	words := slices.Concat([]string{"ibstress", "sweep", storm.Kind}, flagsOf(r, storm, remedy.option))
	t.Command = human.ShellLine(append(words, "--vary", "sm."+remedy.option+"="+now+","+other, "--count", "4"))
	t.Try = "The largest cost is " + strconv.Quote(longest.Name) + ". This sweep shows what OpenSM's option " +
		remedy.option + " does to it. Add any --opensm-arg, -t or --retries that the run had."
}

// flagsOf returns the flags that repeat a storm, without the SM's option that is to vary.
func flagsOf(r *results.Result, storm *results.Load, varied string) (flags []string) {
	settings := map[string]string{}
	maps.Copy(settings, r.Settings)
	maps.Copy(settings, storm.Settings)
	// These are saved even if they were not typed, and typed they would replace the hosts' timing.
	untyped := []string{"timeout", "retries", "arrivals", "seed"}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		for value := range strings.SplitSeq(settings[name], "\n") {
			if !slices.Contains(untyped, name) && !strings.HasPrefix(value, varied+"=") {
				flags = append(flags, "--"+name+"="+value)
			}
		}
	}
	return flags
}

// leadWithStorm lays out the page of one failover for the person who decides: the verdict keeps
// only what failed, and the timeline, the partitions, the checks and the SM's settings follow.
func (p *page) leadWithStorm(r run) {
	p.Timeline = newTimeline(r)
	if p.Timeline != nil {
		p.Tiles = nil
	}
	partitions := &table{Heads: []string{"partition", "ports", "back"}}
	for _, partition := range r.Partitions {
		class := "fault"
		if partition.Back != nil && partition.Back.Time.Count == partition.Back.Ports {
			class = ""
		}
		row := []cell{{Text: partition.PKey}, {Text: human.Count(partition.Ports)},
			{Text: partition.String(), Class: class}}
		partitions.Rows = append(partitions.Rows, row)
	}
	if len(partitions.Rows) > 0 {
		p.Sections = append(p.Sections, section{Title: "Partitions", Table: partitions})
	}

	v := &p.Verdicts[0]
	checks := section{Title: "Checks and findings"}
	for _, text := range v.Cautions {
		if !strings.HasPrefix(text, results.InSMLog) { // the summary below has those
			checks.List = append(checks.List, cell{Text: text, Class: "caution"})
		}
	}
	for _, text := range v.Facts {
		checks.List = append(checks.List, cell{Text: text})
	}
	v.Cautions, v.Facts = nil, nil
	p.Sections = append(p.Sections, checks)

	if r.SM != nil && r.SM.SMSetup != nil {
		options := section{Title: "Where " + r.SM.Version + " did not have its default settings"}
		for _, name := range slices.Sorted(maps.Keys(r.SM.Options)) {
			options.List = append(options.List, cell{Text: name + " " + r.SM.Options[name], Class: "option"})
		}
		p.Sections = append(p.Sections, options)
	}
}
