package lab

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ibstress/internal/topology"
)

// layout is what a running lab keeps of its subnet.
type layout struct {
	// hosts can run a program, the first master's first.
	hosts []string
	// client is the host of the loads and of the lab's commands.
	client string
	guids  []uint64
	nodes  map[string]nodeSummary
	// nodeOf has the CA ports, and byGUID the nodes.
	nodeOf, byGUID map[uint64]string
	// byDescription has "" for one that several nodes have.
	byDescription map[string]string
	// descriptions has that of each CA port's node.
	descriptions map[uint64]string
	// examples names some nodes, for a user who has named none of them.
	examples string
}

type nodeSummary struct {
	ports int
	// description is empty if it is the node's name.
	description string
	// Of a host, port is the first with a cable, and peer the node at that cable's far end.
	port     int
	portGUID uint64
	peer     string
}

// newLayout places the clients on a node that the user has named, or else on the second host.
func newLayout(s *subnet, canHost func(*topology.Node) bool, c Config) (*layout, error) {
	y := &layout{
		nodes:  make(map[string]nodeSummary, len(s.nodes)),
		nodeOf: map[uint64]string{}, byGUID: map[uint64]string{}, byDescription: map[string]string{},
		descriptions: map[uint64]string{},
	}
	var switches []string
	for _, n := range s.nodes {
		y.add(n, canHost(n))
		if n.Kind == topology.Switch {
			switches = append(switches, n.Name)
		}
	}
	if len(y.hosts) == 0 {
		return nil, errors.New("ibsim runs programs only on a CA's port 1, and no host has a cable there; use --lab-link direct")
	}
	y.examples = "the hosts " + some(y.hosts)
	if switches != nil {
		y.examples += ", and the switches " + some(switches)
	}
	if c.Standbys >= len(y.hosts) {
		return nil, fmt.Errorf("--standbys: each SM needs a host of its own, and the lab has %d", len(y.hosts))
	}
	if c.Client == "" {
		y.client = y.hosts[min(1, len(y.hosts)-1)]
		return y, nil
	}
	var err error
	if y.client, err = y.find(c.Client); err != nil {
		return nil, fmt.Errorf("--client: %w", err)
	}
	if y.nodes[y.client].port == 0 {
		return nil, fmt.Errorf("--client: no program can run on %.60q; the lab has %s", c.Client, y.examples)
	}
	return y, nil
}

func (y *layout) add(n *topology.Node, isHost bool) {
	summary := nodeSummary{ports: n.NumPorts}
	if n.Desc != n.Name {
		summary.description = n.Desc
	}
	if isHost {
		summary.port, summary.peer = n.Ports[0].Num, n.Ports[0].Peer
		summary.portGUID = n.Ports[0].GUID
		y.hosts = append(y.hosts, n.Name)
	}
	y.nodes[n.Name] = summary
	y.byGUID[n.GUID] = n.Name
	if _, shared := y.byDescription[n.Desc]; shared {
		y.byDescription[n.Desc] = ""
	} else if n.Desc != "" {
		y.byDescription[n.Desc] = n.Name
	}
	for _, p := range n.Ports {
		if n.Kind == topology.CA {
			y.guids = append(y.guids, p.GUID)
			y.nodeOf[p.GUID] = n.Name
			y.descriptions[p.GUID] = cmp.Or(n.Desc, n.Name)
		}
	}
}

// find returns the name of the node that has a name, a description or a GUID.
func (y *layout) find(text string) (string, error) {
	if _, known := y.nodes[text]; known {
		return text, nil
	}
	if name, known := y.byDescription[text]; known && name == "" {
		return "", fmt.Errorf("several nodes of the lab have the description %.64q; give a name or a GUID", text)
	} else if known {
		return name, nil
	}
	if guid, err := strconv.ParseUint(strings.TrimPrefix(text, "0x"), 16, 64); err == nil {
		for _, names := range []map[uint64]string{y.nodeOf, y.byGUID} {
			if name, known := names[guid]; known {
				return name, nil
			}
		}
	}
	return "", fmt.Errorf("the lab has no node named %.60q; it has %s", text, y.examples)
}

// host returns the host that a program names, and its port; that is 0 if there is none. No name means the client.
func (y *layout) host(text string) (name string, port int) {
	if text == "" {
		text = y.client
	}
	name, _ = y.find(text)
	return name, y.nodes[name].port
}

// some returns a list of names with its middle left out.
func some(names []string) string {
	if len(names) > 4 {
		names = slices.Concat(names[:2], []string{"..."}, names[len(names)-1:])
	}
	return strings.Join(names, ", ")
}

// Host is the node that clients attach to, their SIM_HOST.
func (y *layout) Host() string { return y.client }

// GUIDs returns the CA port GUIDs, in the topology's order.
func (y *layout) GUIDs() []uint64 { return slices.Clone(y.guids) }

// Descriptions returns that of the node of each CA port.
func (y *layout) Descriptions() map[uint64]string { return maps.Clone(y.descriptions) }

// NodeOf returns the name of the node that has a CA port.
func (y *layout) NodeOf(portGUID uint64) (string, bool) {
	node, ok := y.nodeOf[portGUID]
	return node, ok
}
