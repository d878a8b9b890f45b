// Package recording holds what the real Linux has asked its SA in some scenes, and compares other hosts with that.
//
// A recording is text. Under each scene's name, a line has the milliseconds from the scene's start,
// and then either a cue, or a request and the milliseconds between its copies. Tabs part these.
package recording

import (
	"embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/internal/fabric"
	"ibstress/mad"
)

// The host of a recording is number Host of a lab's Ports, and has traffic with all others,
// in the default partition and in ChildPKey. Its SA answers after Delay.
const (
	Host      = 1
	Ports     = 4
	ChildPKey = 0x8042
	Delay     = 20 * time.Millisecond
)

// Scene is something that happens to a host that has its groups and paths, and what it then sends.
type Scene struct {
	Name     string
	Cues     []TimedCue
	Attempts []Attempt
}

// Cue is an event at the host's port, or a change in its SA.
type Cue string

// An SA that is shut drops requests, and a busy one refuses them. A scene begins with an open one.
const (
	Open Cue = "SA open"
	Shut Cue = "SA shut"
	Busy Cue = "SA busy"
	// Race says that the scheduler decides whether the parent interface's flush or its next joins come first.
	// Its groups are then not compared.
	Race Cue = "race in ib0"
	// End is the last cue of a scene.
	End Cue = "end"
)

// Events has the cue for each event at a port.
var Events = map[fabric.EventKind]Cue{
	fabric.LinkDown: "link down", fabric.LinkUp: "link up", fabric.PortActive: "port active", fabric.Reregister: "reregister",
	fabric.LIDChange: "new LID", fabric.SMChange: "new SM", fabric.PKeyChange: "new P_Keys",
}

// TimedCue is a cue in a scene.
type TimedCue struct {
	At  time.Duration
	Cue Cue
}

// Attempt is the copies of a request that have one transaction id.
type Attempt struct {
	Request string
	Copies  []time.Duration
}

// Recorder makes a scene of requests. Copies have the same ID.
type Recorder[ID comparable] struct {
	Scene
	attemptOf map[ID]int
}

// Note adds a request that was sent.
func (r *Recorder[ID]) Note(at time.Duration, id ID, request mad.Message) {
	if r.attemptOf == nil {
		r.attemptOf = map[ID]int{}
	}
	if _, known := r.attemptOf[id]; !known {
		r.attemptOf[id] = len(r.Attempts)
		r.Attempts = append(r.Attempts, Attempt{Request: describe(request)})
	}
	attempt := &r.Attempts[r.attemptOf[id]]
	attempt.Copies = append(attempt.Copies, at)
}

// describe gives what a request is for, its mask, and all that the mask makes count.
func describe(m mad.Message) string {
	var text string
	switch method, attribute := m.Method(), m.Attribute(); {
	case method == mad.Set && attribute == mad.AttrMCMember:
		r := mad.ParseMember(m.Data())
		text = fmt.Sprintf("join %v pkey=%#x port=%v state=%d", r.MGID, r.PKey, r.PortGID, r.JoinState)
		if m.Mask()&mad.MemberQKey != 0 {
			text += fmt.Sprintf(" qkey=%#x mtu=%#x rate=%#x sl=%d tclass=%d flow=%d hops=%d",
				r.QKey, r.MTU, r.Rate, r.SL, r.TClass, r.FlowLabel, r.HopLimit)
		}
	case method == mad.Delete && attribute == mad.AttrMCMember:
		r := mad.ParseMember(m.Data())
		text = fmt.Sprintf("leave %v port=%v state=%d", r.MGID, r.PortGID, r.JoinState)
	case method == mad.Get && attribute == mad.AttrPath:
		r := mad.ParsePath(m.Data())
		text = fmt.Sprintf("path %v pkey=%#x from=%v paths=%d tclass=%d", r.DGID, r.PKey, r.SGID, r.NumbPath, r.TClass)
	case method == mad.Get && attribute == mad.AttrClassPortInfo:
		text = "classportinfo"
	default:
		text = fmt.Sprintf("method=%#x attribute=%#x", method, attribute)
	}
	return fmt.Sprintf("%s mask=%#x key=%d", text, m.Mask(), m.Key())
}

// Format returns the text of some scenes.
func Format(scenes ...Scene) string {
	var text strings.Builder
	for _, s := range scenes {
		fmt.Fprintf(&text, "\n%s\n", s.Name)
		cues := s.Cues
		writeCues := func(until time.Duration) {
			for ; len(cues) > 0 && cues[0].At <= until; cues = cues[1:] {
				fmt.Fprintf(&text, "%d\t%s\n", cues[0].At.Milliseconds(), cues[0].Cue)
			}
		}
		for _, a := range s.Attempts {
			writeCues(a.Copies[0])
			fmt.Fprintf(&text, "%d\t%s", a.Copies[0].Milliseconds(), a.Request)
			for i, at := range a.Copies[1:] {
				fmt.Fprintf(&text, "\t%d", at.Milliseconds()-a.Copies[i].Milliseconds())
			}
			text.WriteString("\n")
		}
		writeCues(fabric.Never)
	}
	return text.String()
}

//go:embed testdata/linux-*.txt
var files embed.FS

// Kernels lists the versions of Linux that have been recorded.
var Kernels = []string{"6.1", "6.12"}

// Load returns the scenes of a version of Linux.
func Load(kernel string) ([]Scene, error) {
	text, err := files.ReadFile("testdata/linux-" + kernel + ".txt")
	if err != nil {
		return nil, err
	}
	return Parse(string(text))
}

// Parse reads what Format has written. A line that begins with # is a comment.
func Parse(text string) (scenes []Scene, err error) {
	for line := range strings.Lines(text) {
		switch fields := strings.Split(strings.TrimSpace(line), "\t"); {
		case fields[0] == "" || line[0] == '#':
		case len(fields) == 1:
			scenes = append(scenes, Scene{Name: fields[0]})
		case len(scenes) == 0:
			return nil, fmt.Errorf("%q is in no scene", line)
		default:
			if err := scenes[len(scenes)-1].add(fields); err != nil {
				return nil, err
			}
		}
	}
	return scenes, nil
}

func (s *Scene) add(fields []string) error {
	var times []time.Duration
	var at time.Duration
	for _, field := range slices.Concat(fields[:1], fields[2:]) {
		ms, err := strconv.Atoi(field)
		if err != nil {
			return err
		}
		at += time.Duration(ms) * time.Millisecond
		times = append(times, at)
	}
	if strings.Contains(fields[1], " mask=") {
		s.Attempts = append(s.Attempts, Attempt{fields[1], times})
	} else {
		s.Cues = append(s.Cues, TimedCue{at, Cue(fields[1])})
	}
	return nil
}
