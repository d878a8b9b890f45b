package job

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/results"
	"ibstress/umadio"
)

// Explainer is a Load that can say what it would do, for a dry run. Nothing is open then.
type Explainer interface {
	Explain(s *Session) Effects
}

// Effects is what a load does to a fabric, in words. A text may have several lines.
type Effects struct {
	// Round is the requests of one round, and Length how long the load runs if it is not told.
	Round, Length string
	// Rate is only for a load that paces itself, and Attempts for one that has its own timeout and retries.
	Rate, Attempts string
	// Changes is empty for a load that only reads. Undo says how they are taken back.
	Changes, Undo string
	// NoPorts says that it needs no list of the fabric's ports.
	NoPorts bool
}

// RemovalAdvice is the Undo of a load whose only change is temporary groups.
const RemovalAdvice = "it leaves them at the end, also after Ctrl-C; " +
	"after a kill, run the mcm-remove command that it prints before it begins"

// PortsInWords names the ports that the run's loads act for.
func (s *Session) PortsInWords() string {
	p := s.Plan
	switch n := cmp.Or(p.Config.Lab.Ports, p.Config.Model.Ports); {
	case p.List != nil:
		return human.Plural(len(p.List.GUIDs), "port")
	case n > 0:
		return human.Plural(n, "port")
	}
	return "the fabric's CA ports"
}

// WriteDryRun says what the run would send and change, after a title. It opens no device, and starts no lab.
func (p *Plan) WriteDryRun(w io.Writer, title string) error {
	where, err := p.describeTarget()
	if err != nil {
		return exit.Unavailable(err)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s: %s\n", title, p.describeChanges())
	for _, line := range where {
		fmt.Fprintf(table, "  %s\n", line)
	}
	for _, stage := range p.Stages {
		for _, s := range stage.Sessions {
			name := s.Pace.Name
			if len(p.Stages) > 1 {
				name = stage.Name + "/" + name
			}
			fmt.Fprintf(table, "\n%s\n", name)
			s.writeEffects(table)
		}
		for _, e := range stage.Events {
			fmt.Fprintf(table, "  event\tat %v: %s\n", e.At, results.Event{Name: string(e.Action), Node: e.Node, Port: e.Port})
		}
	}
	return table.Flush()
}

func (s *Session) effects() Effects {
	if load, ok := s.Pace.Load.(Explainer); ok {
		return load.Explain(s)
	}
	e := Effects{Round: "what the load's own code sends"}
	if !s.Kind.Safe {
		e.Changes, e.Undo = "the load does not say", "ibstress undoes nothing"
	}
	return e
}

func (p *Plan) describeChanges() string {
	switch changes := func(s *Session) bool { return s.effects().Changes != "" }; {
	case p.Target == Lab || p.Target == Model || p.Target == Sim:
		return "the run would touch no real fabric or device"
	case slices.ContainsFunc(p.Sessions(), changes):
		return "the run would make changes, as listed below"
	}
	return "the run would only read"
}

// describeTarget returns lines of a label, a tab and a text.
func (p *Plan) describeTarget() ([]string, error) {
	switch p.Target {
	case Umad:
		return p.describePort()
	case Lab:
		return []string{"target\ta lab of its own, with its own OpenSM"}, nil
	case Ibsim:
		return []string{"target\tthe lab or the ibsim that this command runs in"}, nil
	case Model, Sim:
		return []string{"target\tsimulated, inside ibstress"}, nil
	}
	return []string{"target\tthe device " + cmp.Or(p.Device, "that comes first")}, nil
}

func (p *Plan) describePort() ([]string, error) {
	ports, err := umadio.Host{}.FindAll(p.Config.Want())
	if err != nil {
		return nil, fmt.Errorf("%w\nFor a remedy, run: ibstress doctor", err)
	}
	port := ports[0]
	if _, err := port.RouteToSA(p.PKey); err != nil {
		return nil, err
	}
	guards := "on: it holds still after a timeout, and stops if the SA stays overloaded or silent"
	if p.Force {
		guards = "OFF, by --force"
	}
	lines := []string{
		fmt.Sprintf("port\t%v, %s at LID %d", port, human.GUID(port.GUID()), port.LID),
		fmt.Sprintf("SM\tat LID %d; partition 0x%04x", cmp.Or(p.SMLID, port.SMLID), p.FullPKey()),
		"guards\t" + guards,
	}
	for _, other := range ports[1:] {
		lines = append(lines, fmt.Sprintf("not used\t%v, whose SM is at LID %d", other, other.SMLID))
	}
	if p.List == nil && slices.ContainsFunc(p.Sessions(), func(s *Session) bool { return !s.Kind.Verbs && !s.effects().NoPorts }) {
		lines = append(lines, "first\tit asks the SA for the table of all nodes; -F spares that")
	}
	return lines, nil
}

func (s *Session) writeEffects(w io.Writer) {
	e := s.effects()
	row := func(label, text string) { fmt.Fprintf(w, "  %s\t%s\n", label, strings.ReplaceAll(text, "\n", "\n\t")) }
	row("a round", e.Round)
	row("length", s.lengthInWords(e))
	row("rate", cmp.Or(e.Rate, s.rateInWords(e)))
	row("changes", cmp.Or(e.Changes, "nothing"))
	if e.Changes != "" {
		row("undone", e.Undo)
	}
}

func (s *Session) lengthInWords(e Effects) (length string) {
	switch pace := s.Pace; {
	case pace.Rounds > 0 && pace.Duration > 0:
		length = fmt.Sprintf("%s, for %v at most", human.Plural(pace.Rounds, "round"), pace.Duration)
	case pace.Rounds > 0:
		length = human.Plural(pace.Rounds, "round")
	case pace.Duration > 0:
		length = pace.Duration.String()
	case pace.Canary && len(s.Plan.Beside(s)) > 0:
		length = "as long as the other loads of its phase"
	default:
		length = cmp.Or(e.Length, "1 round")
	}
	if s.Pace.Warmup > 0 {
		length += fmt.Sprintf(", after a warm-up of %v", s.Pace.Warmup)
	}
	return length
}

func (s *Session) rateInWords(e Effects) string {
	pace := s.Pace
	rate := "as fast as the SA answers, with a window that adapts to it"
	switch {
	case pace.QPS > 0:
		rate = human.Number(pace.QPS) + " operations a second, whatever comes back"
	case s.Kind.Verbs:
		rate = "as fast as the device allows"
	case pace.Window > 0:
		rate = "as fast as the SA answers, with " + human.Plural(pace.Window, "request") + " in flight"
	case s.Kind.Storm:
		return "all at once, as far as the port's window allows, and repeated as Linux does"
	}
	if s.Kind.Verbs {
		return rate
	}
	attempts := fmt.Sprintf("each is tried %s at most, %v apart", human.Plural(1+s.Retries(), "time"), s.Timeout())
	return rate + "; " + cmp.Or(e.Attempts, attempts)
}
