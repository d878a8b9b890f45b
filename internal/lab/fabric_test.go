package lab_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/topology"
	"ibstress/mad"
	"ibstress/results"
)

func TestASitesBroadcastGroupFitsThePorts(t *testing.T) {
	for name, c := range map[string]struct {
		config     lab.Config
		partitions string
		want       mad.Status
	}{
		"4,096 bytes":      {lab.Config{Ports: 70}, "mtu4k.conf", mad.OK},
		"smaller ports":    {lab.Config{Ports: 4, PortMTU: 2048}, "mtu4k.conf", mad.Invalid},
		"40 Gb/s":          {lab.Config{Ports: 70}, "rate40.conf", mad.OK},
		"slower links":     {lab.Config{Ports: 4, LinkSpeed: topology.DDR}, "rate40.conf", mad.Invalid},
		"XDR":              {lab.Config{Ports: 4, LinkSpeed: topology.XDR}, "rate40.conf", mad.OK},
		"NDR from a file":  {lab.Config{Topology: "testdata/ndr.topo"}, "rate40.conf", mad.OK},
		"NDR, on ibsim":    {lab.Config{Topology: "testdata/ndr.topo", Link: link.Ibsim}, "rate40.conf", mad.OK},
		"a tree, grown":    {lab.Config{Topology: "testdata/two-ports.topo", Ports: 100}, "rate40.conf", mad.OK},
		"a tree, cut down": {lab.Config{Topology: "testdata/modular.topo", Ports: 3}, "rate40.conf", mad.OK},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.config.OpenSM, c.config.OpenSMArgs = os.Getenv(envOpenSM), []string{"-P", "testdata/" + c.partitions}
			l := labtest.StartConfig(t, c.config)
			got := join(t, l, broadcastMember, 1)
			if slices.Min(got) != c.want || slices.Max(got) != c.want || c.config.Ports != 0 && len(got) != c.config.Ports {
				t.Errorf("the joins: %v; %+v", got, l.Status().Complaints)
			}
		})
	}
}

func TestAUsersNodesStayAsTheyAre(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Topology: "testdata/mixed.txt", Client: "store HCA-1"})
	found := run(t, l, "ibnetdiscover")
	for _, want := range []string{
		"caguid=0xb8599f0300c00010", `[2](2c90300a00002)`, `[2](2c90300b00009)`, `"old w=99 HCA-1"`, "2xHDR", "rtguid=0x2c90300d00000",
	} {
		if !strings.Contains(found, want) {
			t.Errorf("no %s in:\n%s", want, found)
		}
	}
	if out := run(t, l, "ibstat", "-p"); out != "0x0002c90300b00001\n0x0002c90300b00009\n" {
		t.Errorf("the client has the ports:\n%s", out)
	}
}

func TestTheToolsReachEveryKindOfAgent(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 12, Radix: 8})
	server := labtest.Command(t, l, "ibping", "-S")
	server.Env = append(server.Env, "SIM_HOST=H11")
	must(t, server.Start())
	defer func() {
		must(t, server.Process.Kill())
		_ = server.Wait()
	}()
	last := fmt.Sprintf("%#x", l.GUIDs()[11])
	eventually(t, "ibping is answered", func() bool { return labtest.Command(t, l, "ibping", "-f", "-c", "1", "-G", last).Run() == nil })
	for command, want := range map[string]string{
		"ibswitches":                         `"S1"`,
		"ibtracert -G " + last + " 0x200000": `"L2"`,
		"smpquery -D nodedesc 0,1,1":         "H0",
		"smpquery -c nodedesc 2 0,1":         "H0",
		"sminfo -D 0,1,1":                    "MASTER",
		"perfquery -x 2 1":                   "PortXmitData",
		"saquery -p --src-to-dst 1:2":        "PathRecord dump",
		"ibsim-run sh -c 'ibstat -l'":        "ibsim0",
	} {
		if out := run(t, l, "sh", "-c", command); !strings.Contains(out, want) {
			t.Errorf("%s printed no %s:\n%s", command, want, out)
		}
	}
}

func TestTheConsoleMovesCables(t *testing.T) {
	for _, over := range []string{link.Direct, link.Ibsim} {
		t.Run(over, func(t *testing.T) {
			t.Parallel()
			l := labtest.StartConfig(t, lab.Config{Ports: 4, Link: over})
			for _, step := range []struct {
				line  string
				known bool
			}{{`Unlink "H3"`, false}, {`ReLink "H3"`, true}, {`Unlink "L0"[4]`, false}, {`ReLink "L0"[4]`, true}} {
				must(t, os.WriteFile(filepath.Join(folder(l), "console"), []byte(step.line+"\n"), 0))
				eventually(t, step.line+" has reached the SA", func() bool {
					return strings.Contains(run(t, l, "saquery", "NodeRecord", "4")+run(t, l, "saquery", "NodeRecord", "5"), "H3") == step.known
				})
			}
		})
	}
}

func stagesAfter(t *testing.T, config lab.Config, a lab.Action) (stages map[results.StageName]results.Stage, names []results.StageName) {
	l := labtest.StartConfig(t, config)
	before := time.Now()
	_, err := l.Do(t.Context(), a)
	must(t, err)
	eventually(t, "the sweep is over", func() bool { return a.ReplacesSM() || sweepsEnded(l) > 1 })
	stages = map[results.StageName]results.Stage{}
	for _, stage := range l.Stages() {
		if _, seen := stages[stage.Name]; stage.Start.After(before) && !seen {
			stages[stage.Name] = stage
			names = append(names, stage.Name)
		}
	}
	return stages, names
}

func TestATakeoversStagesComeFromItsSMPs(t *testing.T) {
	t.Parallel()
	const hosts, switches, radix = 32, 12, 8
	config := lab.Config{Ports: hosts, Radix: radix, SMOptions: []lab.SMOption{"qos=TRUE"}, SMPLatency: 200 * time.Microsecond}
	stages, names := stagesAfter(t, config, lab.Action{Kind: lab.Restart})
	want := []results.StageName{"detect", "discover", "lids", "routing", "tables", "qos", "links"}
	if got := slices.DeleteFunc(names, func(n results.StageName) bool { return n == "partitions" || n == "multicast" }); !slices.Equal(got, want) {
		t.Fatalf("the stages are %q", got)
	}
	// An SL-to-VL table for each pair of a switch's ports, 4 at a time.
	qos := stages["qos"]
	if qos.SMPs < switches*radix*radix || time.Duration(qos.DurationNS) < time.Duration(qos.SMPs/4-1)*config.SMPLatency {
		t.Errorf("QoS: %+v", qos)
	}
	if stages["lids"].SMPs != hosts+switches || stages["routing"].SMPs != 0 || stages["tables"].SMPs > 2*switches {
		t.Errorf("%+v", stages)
	}

	config.SMOptions = append(config.SMOptions, "use_optimized_slvl=TRUE")
	if optimized, _ := stagesAfter(t, config, lab.Action{Kind: lab.Restart}); optimized["qos"].SMPs > qos.SMPs/2 {
		t.Errorf("QoS takes %d SMPs, and optimised %d", qos.SMPs, optimized["qos"].SMPs)
	}
}

func TestASweepThatChangesNothingEndsInRouting(t *testing.T) {
	t.Parallel()
	_, names := stagesAfter(t, lab.Config{Ports: 12, Radix: 8}, lab.Action{Kind: lab.Unlink, Node: "H5"})
	if len(names) < 3 || names[0] != "detect" || names[1] != "discover" || !slices.Contains(names, "routing") {
		t.Errorf("the stages are %q", names)
	}
}
