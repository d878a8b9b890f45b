package engine

import (
	"cmp"
	"slices"

	"ibstress/results"
)

// repeats is equal latencies in a row. The replies of a batch mostly share one, and are recorded at once.
type repeats struct{ ns, count int64 }

// series feeds a recording.
type series struct {
	into   *results.Recording
	latest repeats
}

func (s *series) add(ns int64) {
	if ns != s.latest.ns {
		s.restart(ns)
	}
	s.latest.count++
}

func (s *series) restart(ns int64) {
	s.into.Record(s.latest.ns, s.latest.count)
	s.latest = repeats{ns: ns}
}

func (s *series) histogram() results.Histogram {
	s.restart(0)
	return s.into.Histogram()
}

type opRecord struct {
	results.Op
	good             int64 // replies with status 0, which stay out of Statuses until the end
	attempt, latency series
}

// Recorder keeps one worker's counts, histograms and timeline of one load. It
// knows nothing of MADs. It does not allocate, except when the timeline outgrows
// its memory. An op is an index into the names given to NewRecorder.
type Recorder struct {
	ops       []opRecord
	timeline  timeline
	plan      results.Plan
	progress  *Progress
	published tally
	tasks     int64
	nextTick  int64
	// latest is not yet in the timeline and the feed.
	latest repeats
	// These are the sums over ops, and the replies to requests that had been given up.
	answered, timedOut, late int64
	// peak is the most requests in flight since the last tick.
	inFlight, peak int64
	// feed is nil unless the Progress has a Sampler.
	feed *feed
}

// NewRecorder returns a recorder of the named operations that reports to progress.
func NewRecorder(ops []string, progress *Progress) *Recorder {
	r := &Recorder{
		ops:      make([]opRecord, len(ops)),
		progress: progress,
		timeline: newTimeline(),
		feed:     progress.Sampler.newFeed(),
	}
	for i, name := range ops {
		r.ops[i].Name = name
		r.ops[i].Statuses = make([]results.Status, 0, 16)
		r.ops[i].attempt.into = results.NewRecording()
		r.ops[i].latency.into = results.NewRecording()
	}
	return r
}

// Sent counts an attempt. Each must be followed by one of Answered, TimedOut and Abandoned.
func (r *Recorder) Sent(op int, retry bool) {
	q := &r.ops[op].Requests
	q.Sent++
	r.inFlight++
	r.peak = max(r.peak, r.inFlight)
	if retry {
		q.Retried++
	}
}

// Answered counts the reply to an attempt that took ns.
func (r *Recorder) Answered(op int, status uint16, ns int64) {
	o := &r.ops[op]
	o.Requests.Answered++
	r.answered++
	r.inFlight--
	o.attempt.add(ns)
	if status == 0 {
		o.good++
	} else {
		o.count(status)
	}
}

func (o *opRecord) count(status uint16) {
	for i := range o.Statuses {
		if o.Statuses[i].Code == status {
			o.Statuses[i].Count++
			return
		}
	}
	o.Statuses = append(o.Statuses, results.Status{Code: status, Count: 1})
}

// Busy marks an answered attempt as back-pressure.
func (r *Recorder) Busy(op int) { r.ops[op].Requests.Busy++ }

// TimedOut counts an attempt that had no reply in time.
func (r *Recorder) TimedOut(op int) {
	r.ops[op].Requests.TimedOut++
	r.timedOut++
	r.inFlight--
}

// Abandoned counts an attempt that was still in flight when the run stopped.
func (r *Recorder) Abandoned(op int) {
	r.ops[op].Requests.Abandoned++
	r.inFlight--
}

// Ended counts an operation that ended ns after its first planned send.
func (r *Recorder) Ended(op int, end End, ns int64) {
	o := &r.ops[op]
	switch end {
	case Succeeded:
		o.Succeeded++
	case Expected:
		o.Expected++
	case Unfinished:
		o.Unfinished++
	default:
		o.Failed++
	}
	o.latency.add(ns)
	if ns != r.latest.ns {
		r.flush()
		r.latest.ns = ns
	}
	r.latest.count++
}

// flush records the latest latencies under the present time.
func (r *Recorder) flush() {
	if r.latest.count == 0 {
		return
	}
	r.timeline.record(r.latest)
	if r.feed != nil {
		r.feed.record(r.latest)
	}
	r.latest.count = 0
}

// TaskDone counts a finished task or cycle for the Progress.
func (r *Recorder) TaskDone() { r.tasks++ }

// Behind notes that an operation of an open-loop load left ns after its planned time.
func (r *Recorder) Behind(ns int64) { r.plan.BehindNS = max(r.plan.BehindNS, ns) }

func (r *Recorder) unsent(ns, n int64) {
	r.Behind(ns)
	r.plan.Unsent += n
	r.ops[0].latency.into.Record(ns, n)
	r.flush()
	r.latest = repeats{ns, n}
}

// Tick tells the recorder the time in the phase. What is counted next belongs
// to that time, so call it after each reading of the clock.
func (r *Recorder) Tick(now int64) {
	if now >= r.nextTick {
		r.tick(now)
	}
}

func (r *Recorder) tick(now int64) {
	r.flush()
	total := r.publish()
	for now >= r.timeline.end {
		r.timeline.close(total)
	}
	period := now - now%int64(SamplePeriod) // the timeline's steps are whole periods
	if r.feed != nil && period > 0 {
		r.feed.close(total, r.peak, period)
	}
	r.peak = r.inFlight
	r.nextTick = period + int64(SamplePeriod)
}

// Done hands the last sample over. Nothing is recorded after it.
func (r *Recorder) Done() {
	r.flush()
	total := r.publish()
	if r.feed != nil {
		r.feed.close(total, r.peak, never)
	}
}

// publish adds what is new to the Progress, and returns the counts since the start.
func (r *Recorder) publish() tally {
	total := tally{failed: r.plan.Unsent, answered: r.answered, timedOut: r.timedOut, late: r.late}
	for i := range r.ops {
		o := &r.ops[i]
		total.sent += o.Requests.Sent
		total.succeeded += o.Succeeded
		total.failed += o.Failed + o.Unfinished
	}
	fresh := total.minus(r.published)
	r.progress.Tasks.Add(r.tasks)
	r.progress.Succeeded.Add(fresh.succeeded)
	r.progress.TimedOut.Add(fresh.timedOut)
	r.progress.Failed.Add(fresh.failed)
	r.published = total
	r.tasks = 0
	return total
}

// Share describes how one worker ran its share of a load.
type Share struct {
	// DurationNS is when the worker finished, and CPUNS what it used until then.
	DurationNS, CPUNS int64
	// QPS is the worker's part of an open-loop rate.
	QPS float64
	// StatusName puts a status or errno into words.
	StatusName func(uint16) string
}

// Load ends the recording and returns it, ready for results.Load.Add.
func (r *Recorder) Load(s Share) results.Load {
	r.Done()
	r.timeline.close(r.published)
	load := results.Load{
		DurationNS: s.DurationNS,
		Workers:    1,
		CPUShare:   min(float64(s.CPUNS)/float64(max(s.DurationNS, 1)), 1),
	}
	if s.QPS > 0 {
		r.plan.QPS = s.QPS
		load.Plan = &r.plan
	}
	for i := range r.ops {
		o := &r.ops[i]
		if o.good > 0 {
			o.Statuses = append(o.Statuses, results.Status{Count: o.good})
		}
		for j := range o.Statuses {
			o.Statuses[j].Name = s.StatusName(o.Statuses[j].Code)
		}
		slices.SortFunc(o.Statuses, func(a, b results.Status) int { return cmp.Compare(a.Code, b.Code) })
		o.Attempt = o.attempt.histogram()
		o.Latency = o.latency.histogram()
		load.Ops = append(load.Ops, o.Op)
	}
	scratch := r.ops[0].attempt.into // a recording is large, and this one has been read
	load.Timeline = r.timeline.intervals(s.DurationNS, scratch)
	return load
}
