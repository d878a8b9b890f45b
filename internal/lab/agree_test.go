package lab_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/target"
	"ibstress/internal/topology"
	"ibstress/mad"
	"ibstress/ring"
)

// envOpenSM names another OpenSM to hold the two fabrics against each other with, such as a build of upstream's master.
const envOpenSM = "IBSTRESS_TEST_OPENSM"

// join has every step-th port of a lab join a group, one after another, and returns the statuses.
func join(t *testing.T, l *lab.Lab, member mad.Member, step int) (statuses []mad.Status) {
	t.Helper()
	on, err := target.OnLab(l)
	must(t, err)
	conns, err := on.Connect(1)
	must(t, err)
	defer func() { must(t, target.CloseAll(conns)) }()
	out, in := ring.NewOutbox(1), ring.NewInbox(1)
	for i := 0; i < len(l.GUIDs()); i += step {
		out.Len = 0
		member.PortGID = on.Local.GID(l.GUIDs()[i])
		request := mad.Request(out.Add(ring.Envelope{}), mad.Set, mad.AttrMCMember, mad.JoinMask, 0)
		member.Put(request.Data())
		request.SetTID(uint32(i + 1))
		_, err := conns[0].Send(out)
		must(t, err)
		for end := time.Now().Add(time.Minute); len(statuses) <= i/step; {
			must(t, conns[0].Wait(time.Second))
			_, err := conns[0].Receive(in)
			if len(in.Arrivals) > 0 {
				statuses = append(statuses, mad.Message(in.Arrivals[0].MAD).Status())
			} else if err != nil || time.Now().After(end) {
				t.Fatalf("no reply to a join: %v", err)
			}
		}
	}
	return statuses
}

var broadcastMember = mad.Member{MGID: mad.Broadcast, JoinState: mad.FullMember}

// sweepsEnded counts the heavy sweeps in a lab's first log.
func sweepsEnded(l *lab.Lab) int {
	log, _ := os.ReadFile(folder(l) + "/opensm.log")
	return strings.Count(string(log), "-> SUBNET UP")
}

// tablesAfter returns the LIDs, and the unicast and multicast tables as a tool reads them from the switches,
// once an action has led to a heavy sweep. That routes all groups anew, whatever the order of their joins.
func tablesAfter(t *testing.T, l *lab.Lab, a lab.Action) string {
	t.Helper()
	before := sweepsEnded(l)
	_, err := l.Do(t.Context(), a)
	must(t, err)
	eventually(t, "OpenSM has swept", func() bool {
		if l.Settle(t.Context(), time.Minute); sweepsEnded(l) > before {
			return true
		}
		// OpenSM can miss a signal, and ibsim does not repeat a trap that found no route.
		_, err := l.Do(t.Context(), lab.Action{Kind: lab.Sweep})
		must(t, err)
		return false
	})
	var tables []string
	for _, args := range [][]string{{"-n"}, {"-n", "-M"}} {
		for _, table := range switchHeading.Split(run(t, l, "dump_fts", args...), -1) {
			tables = append(tables, strings.TrimSpace(table))
		}
	}
	for _, m := range portLID.FindAllStringSubmatch(run(t, l, "ibnetdiscover", "-p"), -1) {
		tables = append(tables, m[0])
	}
	slices.Sort(tables)
	return strings.Join(tables, "\n")
}

var (
	// switchHeading is the start of a table, up to its switch's GUID. The path that it names is the tool's own choice.
	switchHeading = regexp.MustCompile(`(?m)^\w+cast .* guid `)
	portLID       = regexp.MustCompile(`(?m)^(?:CA|SW) +\d+ +\d+ 0x\w+`)
)

func firstDifference(a, b string) string {
	linesA, linesB := strings.Split(a, "\n"), strings.Split(b, "\n")
	for i := range min(len(linesA), len(linesB)) {
		if linesA[i] != linesB[i] {
			return fmt.Sprintf("line %d is %q, and on ibsim %q", i+1, linesA[i], linesB[i])
		}
	}
	return fmt.Sprintf("%d lines, and on ibsim %d", len(linesA), len(linesB))
}

// TestOpenSMDoesAsOnIbsim holds our fabric against an independent one.
func TestOpenSMDoesAsOnIbsim(t *testing.T) {
	for name, c := range map[string]struct {
		config lab.Config
		lost   string
	}{
		"two levels":     {lab.Config{Ports: 30, Radix: 8}, "S1"},
		"three levels":   {lab.Config{Ports: 40, Radix: 6, LinkSpeed: topology.EDR}, "C2"},
		"a ring":         {lab.Config{Topology: "testdata/ring.topo"}, "ring3"},
		"modular switch": {lab.Config{Topology: "testdata/modular.topo"}, "MF0;core:CS7500/S02/U1"},
		"two-port hosts": {lab.Config{Topology: "testdata/two-ports.topo"}, "spine1"},
	} {
		for _, engine := range []string{"minhop", "updn", "ftree", "dfsssp"} {
			t.Run(name+"/"+engine, func(t *testing.T) {
				t.Parallel()
				var whole, damaged [2]string
				var labs sync.WaitGroup
				for i, over := range []string{link.Direct, link.Ibsim} {
					labs.Go(func() {
						config := c.config
						config.Link, config.OpenSM = over, os.Getenv(envOpenSM)
						// One thread and one SMP at a time make OpenSM's order of discovery the same on both.
						config.SMOptions = []lab.SMOption{"routing_engine=" + lab.SMOption(engine), "single_thread=TRUE", "max_wire_smps=1"}
						l := labtest.StartConfig(t, config)
						if got := join(t, l, broadcastMember, 2); slices.Max(got) != mad.OK {
							t.Errorf("the joins on %s: %v", over, got)
						}
						whole[i] = tablesAfter(t, l, lab.Action{Kind: lab.Sweep})
						damaged[i] = tablesAfter(t, l, lab.Action{Kind: lab.Unlink, Node: c.lost})
					})
				}
				labs.Wait()
				if whole[0] != whole[1] || !strings.Contains(whole[0], "0xc000") {
					t.Errorf("whole: %s", firstDifference(whole[0], whole[1]))
				}
				if damaged[0] != damaged[1] || damaged[0] == whole[0] {
					t.Errorf("without %s: %s", c.lost, firstDifference(damaged[0], damaged[1]))
				}
			})
		}
	}
}
