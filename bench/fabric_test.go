package bench

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/topology"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

// sweepOf returns the SMPs of a sweep of a tree from its first host: NodeInfo over every cable,
// NodeDescription, PortInfo both ways, P_Keys, and all linear tables, block by block as OpenSM writes them.
func sweepOf(tree topology.Tree) (smps []ring.MAD) {
	const nodeDescription, nodeInfo, portInfo, pkeys, linearTable = 0x10, 0x11, 0x15, 0x16, 0x19
	add := func(method mad.Method, attribute uint8, modifier int, path []byte) {
		m := ring.MAD{1, fabric.ClassDirectedSMP, 1, uint8(method), 7: uint8(len(path)), 17: attribute}
		binary.BigEndian.PutUint32(m[20:], uint32(modifier))
		copy(m[129:], path)
		smps = append(smps, m)
	}
	paths := map[int][]byte{0: {}}
	for queue := []int{0}; len(queue) > 0; queue = queue[1:] {
		node, path := queue[0], paths[queue[0]]
		add(mad.Get, nodeDescription, 0, path)
		for port := 1; port <= tree.Ports(node); port++ {
			add(mad.Get, portInfo, port, path)
			add(mad.Get, pkeys, port<<16, path)
			add(mad.Set, portInfo, port, path)
			far, _ := tree.Peer(node, port)
			if far == topology.NoNode || node != 0 && !tree.IsSwitch(node) {
				continue
			}
			further := append(slices.Clone(path), uint8(port))
			add(mad.Get, nodeInfo, 0, further)
			if paths[far] == nil {
				paths[far] = further
				queue = append(queue, far)
			}
		}
	}
	for block := range tree.Len()/mad.LFTBlock + 1 {
		for node := tree.Hosts; node < tree.Len(); node++ {
			add(mad.Set, linearTable, block, paths[node])
		}
	}
	return smps
}

// BenchmarkFabric is the fabric alone: it routes and answers the SMPs of a sweep.
func BenchmarkFabric(b *testing.B) {
	tree := topology.NewPattern(topology.DefaultRadix, 1).Tree(labPorts)
	f := fabric.New(tree.Nodes(topology.Link{Width: 4, Speed: topology.HDR}), fabric.Config{})
	sm, smps := f.Port("H0", 1), sweepOf(tree)
	m := new(ring.MAD)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		*m = smps[i%len(smps)]
		if f.Send(sm, fabric.PermissiveLID, m).Fate != fabric.Answered || m[5] != 0 {
			b.Fatalf("SMP %d has no good answer: % x", i, m[:24])
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "SMPs/s")
}

// start is what one start of a lab has taken. On ibsim, only its time is known.
type start struct {
	time, routing, fabricCPU, smCPU time.Duration
	smps, fabricBytes, smBytes      int64
}

var residentLine = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)

// resident returns this process's memory, with what it shares and without its garbage.
func resident(b *testing.B) int64 {
	debug.FreeOSMemory()
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		b.Fatal(err)
	}
	kB, _ := strconv.ParseInt(string(residentLine.FindSubmatch(status)[1]), 10, 64)
	return kB << 10
}

func startLab(b *testing.B, ports int, over string) start {
	labtest.Need(b)
	before, began := resident(b), time.Now()
	l, err := lab.Start(b.Context(), lab.Config{Ports: ports, Link: over})
	if err != nil {
		b.Fatal(err)
	}
	defer l.Close()
	s := start{time: time.Since(began), fabricCPU: l.FabricCPU()}
	status := l.Status()
	s.smCPU, s.smBytes = status.CPU, status.PeakRSS
	s.smps, s.fabricBytes = status.Fabric.SMPs, resident(b)-before
	for _, stage := range l.Stages() {
		if stage.Name == results.StageRouting {
			s.routing += time.Duration(stage.DurationNS)
		}
	}
	return s
}

// BenchmarkLabStart starts the same tree on our fabric and on ibsim. OpenSM computes the same
// routes on both, so the time that this takes on ours is left out of both for the second ratio.
func BenchmarkLabStart(b *testing.B) {
	for _, ports := range []int{4096, 16384} {
		b.Run(fmt.Sprint(ports), func(b *testing.B) {
			var ours start
			var ibsim time.Duration
			for b.Loop() {
				s := startLab(b, ports, link.Direct)
				ours.time += s.time
				ours.routing += s.routing
				ours.fabricCPU += s.fabricCPU
				ours.smCPU += s.smCPU
				ours.smps += s.smps
				ibsim += startLab(b, ports, link.Ibsim).time
			}
			n := float64(b.N)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours.time.Seconds()/n, "ours-s")
			b.ReportMetric(ibsim.Seconds()/n, "ibsim-s")
			b.ReportMetric(ours.routing.Seconds()/n, "routing-s")
			b.ReportMetric(float64(ours.smps)/n, "SMPs")
			b.ReportMetric(float64(ours.time)/float64(ibsim), "ratio")
			b.ReportMetric(float64(ours.time-ours.routing)/float64(ibsim-ours.routing), "ratio-without-routing")
			b.ReportMetric(float64(ours.fabricCPU)/float64(ours.smCPU), "CPU-ratio")
		})
	}
}

// BenchmarkLabMemory charges the fabric with all that a lab adds to this process. The largest takes minutes.
func BenchmarkLabMemory(b *testing.B) {
	for _, ports := range []int{4096, 16384, lab.MaxPorts} {
		b.Run(fmt.Sprint(ports), func(b *testing.B) {
			var s start
			for b.Loop() {
				s = startLab(b, ports, link.Direct)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(s.time.Seconds(), "start-s")
			b.ReportMetric(s.routing.Seconds(), "routing-s")
			b.ReportMetric(float64(s.fabricBytes)/1e6, "fabric-MB")
			b.ReportMetric(float64(s.smBytes)/1e6, "OpenSM-MB")
			b.ReportMetric(float64(s.fabricBytes)/float64(s.smBytes), "ratio")
			b.ReportMetric(float64(s.fabricCPU)/float64(s.smCPU), "CPU-ratio")
		})
	}
}

// BenchmarkChecks sets the checks of a lab's tables beside its first sweep. Their time should follow switches times LIDs.
func BenchmarkChecks(b *testing.B) {
	for _, ports := range []int{4096, 16384} {
		b.Run(fmt.Sprint(ports), func(b *testing.B) {
			l := labtest.Start(b, ports)
			var sweep, idle, checks time.Duration
			for _, stage := range l.Stages() {
				sweep += time.Duration(stage.DurationNS)
			}
			l.Settle(b.Context(), time.Minute)
			for b.Loop() {
				began := time.Now()
				l.Settle(b.Context(), time.Minute) // the checks begin with the same wait
				idle += time.Since(began)
				began = time.Now()
				found, err := l.CheckTables(b.Context(), nil, began)
				checks += time.Since(began)
				if err != nil || found.Ports != ports || found.NoRoute != nil || found.CreditLoop != nil {
					b.Fatalf("%+v, %v", found, err)
				}
			}
			each, switches := (checks-idle)/time.Duration(b.N), l.Status().Fabric.Switches
			b.ReportMetric(float64(each), "ns/op")
			b.ReportMetric(float64(each)/float64(switches*(ports+switches)), "ns/switch-LID")
			b.ReportMetric(float64(each)/float64(sweep), "ratio")
		})
	}
}
