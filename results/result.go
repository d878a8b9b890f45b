// Package results holds the record of a run, and makes the outputs from it:
// the summary, JSON, the HDR interval log and Go benchmark lines.
//
// All times are nanoseconds. The JSON names are the saved format, which every
// later release must keep reading.
package results

import "time"

// FormatVersion is the version of the JSON format that this release writes.
const FormatVersion = 1

// Result is everything that one run, or several merged ranks, measured.
type Result struct {
	FormatVersion int `json:"format_version"`
	// Command is the subcommand, or "run" for a profile.
	Command string `json:"command"`
	Profile string `json:"profile,omitempty"`
	// Target is umad, ibsim, lab, model, device or sim.
	Target string `json:"target"`
	// Simulated marks a run against our own model or fake: it measures ibstress only.
	Simulated bool `json:"simulated"`
	// TargetNote says in words what was real about the target.
	TargetNote string `json:"target_note"`
	// Partial marks a run that ended before its plan did.
	Partial bool `json:"partial"`
	// EndedBy says what cut it short.
	EndedBy Ending    `json:"ended_by,omitempty"`
	Start   time.Time `json:"start"`

	Ports Ports `json:"ports"`
	// Partitions has each partition with a broadcast group in which a storm's hosts had interfaces.
	Partitions []Partition `json:"partitions,omitempty"`
	// Outcome is that of Verdict when the result was saved.
	Outcome Outcome `json:"verdict,omitempty"`
	// Requests, RatePerS and LatencyNS are derived from Phases by Summarize.
	Requests  Requests    `json:"requests"`
	RatePerS  float64     `json:"rate_per_s"`
	LatencyNS Percentiles `json:"latency_ns"`
	// LimitedBy, also derived, names what other than the SM set a headline load's rate or time.
	LimitedBy Bottleneck `json:"limited_by,omitempty"`
	// OwnQueue says that LatencyNS is largely the queue that an adaptive window
	// keeps at the SA. UnloadedLatencyNS is the SM's latency without one.
	OwnQueue          bool  `json:"latency_is_own_queue,omitempty"`
	UnloadedLatencyNS int64 `json:"unloaded_latency_ns,omitempty"`
	// LongestSilenceNS is the longest time in the measured phases in which requests were waiting and none
	// was answered, or in which an event had left no SA.
	LongestSilenceNS int64 `json:"longest_silence_ns"`

	// Errors are failures other than those of single ports.
	Errors       []string      `json:"errors,omitempty"`
	Warnings     []string      `json:"warnings,omitempty"`
	Findings     []Finding     `json:"findings,omitempty"`
	Requirements []Requirement `json:"requirements,omitempty"`
	// Events are in the order of time.
	Events []Event `json:"events,omitempty"`

	Shard Shard `json:"shard"`
	// Settings are the options of the run as a whole, by flag name, as typed.
	Settings map[string]string `json:"settings"`
	// LocalSettings names those that say only where a process ran from, and so may differ
	// between ranks. IncidentalSettings names those that may also differ between runs that are compared.
	LocalSettings      []string    `json:"local_settings,omitempty"`
	IncidentalSettings []string    `json:"incidental_settings,omitempty"`
	Environment        Environment `json:"environment"`
	// Fabric is the simulated fabric of a lab.
	Fabric *Fabric `json:"fabric,omitempty"`
	// SM is what OpenSM used during the run; only a lab knows it.
	SM     *SMUsage `json:"sm,omitempty"`
	Phases []Phase  `json:"phases"`
}

// Ending is what cut a run short.
type Ending string

// The endings.
const (
	// Interrupted is a signal, or the end of the caller's context.
	Interrupted Ending = "interrupt"
	// Unavailable is the loss of the SA, the lab or the device.
	Unavailable Ending = "unavailable"
	// Aborted is any other error.
	Aborted Ending = "error"
	// MissingRanks is a merge of whole runs that lacks some ranks of the launch.
	MissingRanks Ending = "missing_ranks"
)

// Ports counts the ports that a run acted for.
type Ports struct {
	Total  int          `json:"total"`
	Failed []FailedPort `json:"failed"`
	// Unreached ports did not fail, but the load ended before their turn.
	Unreached int `json:"unreached,omitempty"`
	// List is a digest of the GUIDs of all ranks, in their order; empty if that is not known.
	List string `json:"list,omitempty"`
	// Names has the node descriptions, by GUID, of the ports that the result mentions. See NamePorts.
	Names map[string]string `json:"names,omitempty"`
}

// Partition tells how soon the ports of one partition were back.
type Partition struct {
	PKey  string `json:"pkey"`
	Ports int    `json:"ports"`
	Back  *Back  `json:"back"`
}

// FailedPort names a port for which something failed for good.
type FailedPort struct {
	GUID  string `json:"guid"`
	Cause string `json:"cause"`
}

// Requests counts attempts. Sent is always Answered + TimedOut + Abandoned.
type Requests struct {
	Sent      int64 `json:"sent"`
	Answered  int64 `json:"answered"`
	TimedOut  int64 `json:"timed_out"`
	Abandoned int64 `json:"abandoned"`
	// Retried is the part of Sent that repeated an earlier attempt.
	Retried int64 `json:"retried"`
	// Busy is the part of Answered that asked to be tried again later.
	Busy int64 `json:"busy"`
}

// Strays counts what arrived and answered no request in flight.
type Strays struct {
	Late      int64 `json:"late"`
	Repeated  int64 `json:"repeated"`
	Foreign   int64 `json:"foreign"`
	Malformed int64 `json:"malformed"`
}

// Percentiles is the headline latency.
type Percentiles struct {
	P50 int64 `json:"p50"`
	P99 int64 `json:"p99"`
	Max int64 `json:"max"`
}

// Finding is a fact about a run or a study: one that it has recorded, or that Diagnose derives.
type Finding struct {
	// Name is a stable key, such as "leaked_mlids".
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Text is the whole fact, as a sentence for people.
	Text string `json:"text"`
	// Effect and Advice, which says what to try, come from Diagnose.
	Effect Effect `json:"effect,omitempty"`
	Advice string `json:"advice,omitempty"`
	// Series names the curve of a sweep that it is about, if there are several.
	Series string `json:"series,omitempty"`
	// Low and High bound an estimated Value.
	Low  float64 `json:"low,omitempty"`
	High float64 `json:"high,omitempty"`
}

// Requirement is a limit that the user set, and how the run did against it.
type Requirement struct {
	// Scope is "phase/load", or empty for the run as a whole.
	Scope string `json:"scope,omitempty"`
	Limit string `json:"limit"`
	Got   string `json:"got"`
	Met   bool   `json:"met"`
	// Undecided marks a limit that is not met, though the run does not show that the SM misses it.
	Undecided bool `json:"undecided,omitempty"`
}

// Shard says which ranks of a launch a result covers.
type Shard struct {
	// Ranks has one entry until results are merged.
	Ranks []int `json:"ranks"`
	Of    int   `json:"of"`
	// Launch is the same for the ranks of one launch, if the launcher names it.
	Launch string `json:"launch,omitempty"`
}

// Environment describes the generator and the machine that it ran on.
type Environment struct {
	Version    string `json:"version"`
	GoVersion  string `json:"go_version"`
	Arch       string `json:"arch"`
	Host       string `json:"host"`
	Kernel     string `json:"kernel"`
	CPUs       int    `json:"cpus"`
	GOMAXPROCS int    `json:"gomaxprocs"`
	// Throttled counts the periods in which the cgroup's CPU quota stopped the process.
	Throttled int64 `json:"throttled_periods"`
	// PeakRSS is the process's largest resident size in bytes.
	PeakRSS int64 `json:"peak_rss_bytes"`
	// Port is the local port or device that the load left from.
	Port string `json:"port,omitempty"`
}

// SMUsage is what the subnet manager's process used.
type SMUsage struct {
	Version string `json:"version"`
	// CPUNS covers the measured phases.
	CPUNS   int64 `json:"cpu_ns"`
	PeakRSS int64 `json:"peak_rss_bytes"`
	// Growth has the measured phases whose load was steady.
	Growth []Growth `json:"growth,omitempty"`
	// Faults are the reports of its sanitizers, and its crash. If it has ended by itself, LastRequests are those sent to it, the latest last.
	Faults       []SMFault `json:"faults,omitempty"`
	LastRequests []string  `json:"last_requests,omitempty"`
	// Provoked says that the run has sent requests that are wrong on purpose, and in none of its phases.
	Provoked bool `json:"provoked,omitempty"`
	// SMLog is nil if there is nothing in it. Its fields are saved as SMUsage's own.
	*SMLog
	// SMProfile is nil unless the SM was profiled. Its fields are saved as SMUsage's own.
	*SMProfile
	// SMSetup is nil in results of earlier releases. Its fields are saved as SMUsage's own.
	*SMSetup
}

// SMProfile is where the subnet manager spent its CPU time in the measured phases.
type SMProfile struct {
	// Hot is its busiest functions, the largest share first.
	Hot []HotFunction `json:"hot"`
	// BusiestThread is that thread's CPU time over the wall time, from 0 to 1.
	BusiestThread float64 `json:"busiest_thread_share"`
	// Samples is how many perf took, and Unnamed the share of them in the SM's own code without symbols.
	Samples int64   `json:"samples,omitempty"`
	Unnamed float64 `json:"unnamed_share,omitempty"`
}

// HotFunction is a function, and its share of the samples, from 0 to 1.
type HotFunction struct {
	Symbol string  `json:"symbol"`
	Share  float64 `json:"share"`
}

// Phase is one or more loads that ran side by side.
type Phase struct {
	// Name is unique within the result.
	Name string `json:"name"`
	// Repeats names the earlier phase of which this is a further round.
	Repeats string `json:"repeats,omitempty"`
	// Measured is false for set-up, warm-up, verification and clean-up.
	Measured   bool      `json:"measured"`
	Start      time.Time `json:"start"`
	DurationNS int64     `json:"duration_ns"`
	// In a merge, LastStartNS is when the last rank began the phase, and FirstEndNS when the first was done.
	LastStartNS int64  `json:"last_start_ns,omitempty"`
	FirstEndNS  int64  `json:"first_end_ns,omitempty"`
	Loads       []Load `json:"loads"`
	// Probes asked whether the SA was still there after a timeout.
	Probes Requests `json:"probes"`
	Strays Strays   `json:"strays"`
}

// Load is one stream of operations with its own pacing and window.
type Load struct {
	// Name is unique within the phase.
	Name string `json:"name"`
	// Kind is the command that makes this load, such as "path".
	Kind string `json:"kind"`
	// Canary marks a load that only watches. It stays out of the headline.
	Canary bool `json:"canary,omitempty"`
	// Unit is what its rate counts, in the plural, if that is not MADs: Calls.
	// Such a load works on its own CPU, and has no SM.
	Unit string `json:"unit,omitempty"`
	// Storm marks a load whose answer is when its ports were back. Its rate is mostly the hosts' back-off.
	Storm bool `json:"storm,omitempty"`
	// Settings are the load's options, by flag name, as typed.
	Settings   map[string]string `json:"settings,omitempty"`
	DurationNS int64             `json:"duration_ns"`
	Workers    int               `json:"workers"`
	// CPUShare is the busiest worker's CPU time over its wall time.
	CPUShare float64 `json:"cpu_share"`
	Window   Window  `json:"window"`
	Held     Held    `json:"held,omitzero"`
	// LongestSilenceNS is the longest that its requests waited while the SA answered nothing at all.
	LongestSilenceNS int64 `json:"longest_silence_ns,omitempty"`
	// Stalls holds, for each worker of a closed loop, the times from a millisecond
	// up in which it waited and had no reply. A lost request is no stall.
	Stalls Histogram `json:"stalls,omitzero"`
	// LateAfterNS is for how long after its end the SA went on answering requests that it had given up.
	LateAfterNS int64 `json:"late_after_ns,omitempty"`
	// Plan is set for an open-loop load.
	Plan *Plan `json:"plan,omitempty"`
	// Back is set for a load that brings ports back into a group.
	Back *Back `json:"back,omitempty"`
	// Failover is set for a storm of hosts.
	Failover *Failover `json:"failover,omitempty"`
	// AllToAll is the number of paths that an all-to-all job start on the run's ports asks for.
	AllToAll int64      `json:"all_to_all,omitempty"`
	Ops      []Op       `json:"ops"`
	Timeline []Interval `json:"timeline"`
}

// Calls is the Unit of a load of library calls.
const Calls = "calls"

// Window is the limit on requests in flight, summed over the workers.
type Window struct {
	Adaptive bool `json:"adaptive"`
	Min      int  `json:"min"`
	Max      int  `json:"max"`
	Final    int  `json:"final"`
}

// Plan says how well an open-loop load kept to its schedule.
type Plan struct {
	// QPS is 0 when everything was due at once.
	QPS float64 `json:"qps"`
	// BehindNS is the longest that an operation left after its planned time.
	BehindNS int64 `json:"behind_ns"`
	// Unsent operations were due before the end and never left. The first
	// operation's Latency holds their wait.
	Unsent int64 `json:"unsent"`
}

// Back tells how soon the ports were done in the first round.
type Back struct {
	Ports int64 `json:"ports"`
	// FirstTry counts the ports that needed no retry.
	FirstTry int64 `json:"first_try"`
	// Time runs from the start of the phase. Ports that failed are not in it.
	Time Histogram `json:"time"`
	// Stragglers are the last ports to be done, the slowest first.
	Stragglers []Straggler `json:"stragglers"`

	// lost counts the ports in Time that failed later, and so are not back after all.
	lost int64
}

// MaxStragglers is how many stragglers a load names.
const MaxStragglers = 10

// Straggler is a port that was among the last to be done.
type Straggler struct {
	GUID   string `json:"guid"`
	TimeNS int64  `json:"time_ns"`
}

// Op counts one kind of operation, such as a join. An operation is one or more
// attempts, and ends as one of Succeeded, Expected, Failed and Unfinished.
type Op struct {
	Name     string   `json:"name"`
	Requests Requests `json:"requests"`
	// Statuses splits Requests.Answered.
	Statuses  []Status `json:"statuses"`
	Succeeded int64    `json:"succeeded"`
	// Expected operations were refused in a way that is no failure.
	Expected   int64 `json:"expected"`
	Failed     int64 `json:"failed"`
	Unfinished int64 `json:"unfinished"`
	// Wrong counts replies with a good status that did not fit their request.
	Wrong int64 `json:"wrong"`
	// Records and Bytes are the payload of the operations that succeeded.
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
	// Attempt runs from a send to its reply.
	Attempt Histogram `json:"attempt"`
	// Latency runs from the first planned send to completion or giving up.
	Latency Histogram `json:"latency"`
}

// Status counts the replies with one MAD status, or the calls with one errno.
type Status struct {
	Code  uint16 `json:"code"`
	Name  string `json:"name"`
	Count int64  `json:"count"`
}

// Interval is one step of a load's timeline, on the grid of IntervalAt.
type Interval struct {
	// OffsetNS runs from the start of the phase. Only the last interval is cut short.
	OffsetNS  int64 `json:"offset_ns"`
	LengthNS  int64 `json:"length_ns"`
	Sent      int64 `json:"sent"`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	TimedOut  int64 `json:"timed_out"`
	// Answered counts the replies that came in time, and Late those to requests that had been given up.
	Answered int64 `json:"answered,omitempty"`
	Late     int64 `json:"late,omitempty"`
	// Latency holds the operations that ended in the interval.
	Latency Histogram `json:"latency"`
}

// IntervalAt returns the timeline step that holds an offset into a phase. Steps
// grow with time, so that a short storm has detail and a day's soak stays small.
func IntervalAt(offset int64) (start, length int64) {
	switch d := time.Duration(offset); {
	case d < 30*time.Second:
		length = int64(100 * time.Millisecond)
	case d < 10*time.Minute:
		length = int64(time.Second)
	case d < 2*time.Hour:
		length = int64(10 * time.Second)
	default:
		length = int64(time.Minute)
	}
	return offset - offset%length, length
}
