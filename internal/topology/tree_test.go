package topology

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ibstress/mad"
)

var hdr = Link{4, HDR}

func widths(nodes []*Node) (counts []int) {
	for _, level := range Levels(nodes) {
		counts = append(counts, len(level))
	}
	return counts
}

// checkCables fails unless each cable leads back, and all nodes hang together.
func checkCables(t *testing.T, nodes []*Node) {
	t.Helper()
	byName := ByName(nodes)
	reached := map[string]bool{nodes[0].Name: true}
	for queue := nodes[:1:1]; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		for i, p := range n.Ports {
			far := byName[p.Peer].Port(p.PeerPort)
			if far == nil || far.Peer != n.Name || far.PeerPort != p.Num || p.Num > n.NumPorts || i > 0 && n.Ports[i-1].Num >= p.Num {
				t.Fatalf("%s: %+v leads to %+v", n.Name, p, far)
			}
			if !reached[p.Peer] {
				reached[p.Peer] = true
				queue = append(queue, byName[p.Peer])
			}
		}
	}
	if len(reached) != len(nodes) {
		t.Fatalf("%d of %d nodes are reached", len(reached), len(nodes))
	}
}

func TestTreesHaveTheSwitchesOfRealOnes(t *testing.T) {
	for _, c := range []struct {
		hosts, radix, oversubscription int
		want                           []int
	}{
		{1, 64, 1, []int{1}},
		{64, 64, 1, []int{1}},
		{65, 64, 1, []int{3, 2}},
		{648, 36, 1, []int{36, 18}},
		{2048, 64, 1, []int{64, 32}},
		{3072, 64, 3, []int{64, 16}},
		{4096, 64, 1, []int{128, 128, 64}},
		{16384, 64, 1, []int{512, 512, 256}},
		{32, 4, 1, []int{16, 16, 16, 8}},
	} {
		nodes := NewPattern(c.radix, c.oversubscription).Tree(c.hosts).Nodes(hdr)
		checkCables(t, nodes)
		if got := widths(nodes); !slices.Equal(got, c.want) || CAPorts(nodes) != c.hosts {
			t.Errorf("%+v: %v switches for %d hosts", c, got, CAPorts(nodes))
		}
		if last := nodes[c.hosts-1]; last.Name != fmt.Sprint("H", c.hosts-1) || last.Ports[0].GUID != 0x0002c90300000001+16*uint64(c.hosts-1) {
			t.Errorf("the last host is %+v", last)
		}
	}
}

func TestEveryTreeIsWholeAndRoutesToEveryNode(t *testing.T) {
	for radix := 4; radix <= 9; radix++ {
		for hosts := 1; hosts < 90; hosts += 4 {
			tree := NewPattern(radix, 1+hosts%3).Tree(hosts)
			checkCables(t, tree.Nodes(hdr))
			for from := tree.Hosts; from < tree.Len(); from++ {
				for to := range tree.Len() {
					at := from
					for hops := 0; at != to; hops++ {
						if at == NoNode || !tree.IsSwitch(at) || hops > 3*len(tree.levels) {
							t.Fatalf("radix %d, %d hosts: no route from %d to %d", radix, hosts, from, to)
						}
						at, _ = tree.Peer(at, tree.Route(at, to))
					}
				}
			}
		}
	}
}

func TestHostsPastTheLastLIDHaveNoCable(t *testing.T) {
	tree := NewPattern(DefaultRadix, 1).Tree(1 << 20)
	if lids := tree.Cabled + tree.Switches; lids > mad.MaxLID || lids < mad.MaxLID-DefaultRadix {
		t.Errorf("%d hosts and %d switches", tree.Cabled, tree.Switches)
	}
}

// usersTree returns a tree whose names and GUIDs are none that a grown tree would choose.
func usersTree(hosts, radix, oversubscription int) []*Node {
	nodes := NewPattern(radix, oversubscription).Tree(hosts).Nodes(Link{4, EDR})
	for _, n := range nodes {
		n.Name = "my" + n.Name
		n.GUID += 1 << 60
		for i := range n.Ports {
			n.Ports[i].Peer = "my" + n.Ports[i].Peer
			n.Ports[i].GUID += 1 << 60
		}
	}
	return nodes
}

func TestATreeIsResizedInItsOwnPattern(t *testing.T) {
	for _, c := range []struct {
		hosts, radix, oversubscription, to int
		want                               []int
	}{
		{72, 36, 1, 648, []int{36, 18}},
		{72, 36, 1, 1296, []int{72, 72, 36}},
		{96, 36, 2, 864, []int{36, 12}},
		{64, 8, 1, 128, []int{32, 32, 16}},
		{64, 8, 1, 256, []int{64, 64, 64, 32}},
		{648, 36, 1, 20, []int{2, 18}},
		{64, 8, 1, 20, []int{5, 8, 8}},
	} {
		nodes := usersTree(c.hosts, c.radix, c.oversubscription)
		kept := nodes[min(c.hosts, c.to)-1]
		before := kept.Ports[0]
		nodes, err := Resize(nodes, c.to, 0)
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		checkCables(t, nodes)
		if got := widths(nodes); !slices.Equal(got, c.want) || CAPorts(nodes) != c.to || kept.Ports[0] != before {
			t.Errorf("%+v: %v switches for %d hosts, and %+v became %+v", c, got, CAPorts(nodes), before, kept.Ports[0])
		}
		for _, n := range nodes {
			if n.NumPorts != 1 && n.NumPorts != c.radix || n.Ports[0].Link != "4xEDR" {
				t.Fatalf("%+v: %+v", c, n)
			}
		}
	}
}

func TestAFabricWithoutAPatternIsRefused(t *testing.T) {
	meshed := usersTree(12, 8, 1)
	byName := ByName(meshed)
	byName["myL0"].NumPorts++
	byName["myL1"].NumPorts++
	join(byName["myL0"], 9, byName["myL1"], 9, "4xEDR")
	for want, nodes := range map[string][]*Node{"one switch": usersTree(4, 8, 1), `"myL0" and "myL1" are cabled to each other`: meshed} {
		if _, err := Resize(nodes, 100, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}
