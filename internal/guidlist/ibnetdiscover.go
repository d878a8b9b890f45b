package guidlist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ibstress/internal/topology"
)

var (
	netFileStart = regexp.MustCompile(`^(?:(?:vendid|devid|sysimgguid|switchguid|h?caguids?|rtguid)\s*=\s*0[xX]|Chassis \d+(?:$| \(guid)|Non-Chassis Nodes$|(?:Ca|Hca|Switch|Rt)\s*\d+\s*"|\[\d+\]\s*")`)
	// A log may have lost the tabs between a line's parts.
	nodeLine = regexp.MustCompile(`^(Ca|Hca|Switch|Rt)\s*(\d+)\s*"([^"]+)"\s*(?:$|#\s*(?:"([^"]*)")?)`)
	portLine = regexp.MustCompile(`^\[(\d+)\](?:\[ext \d+\])?\s*(?:\((?:0x)?([\w/]+)\))?\s*"([^"]+)"\s*\[(\d+)\](?:\[ext \d+\])?\s*(?:\((?:0x)?([\w/]+)\))?`)
	// In brackets is the GUID of a switch's port 0. Before them, ibdiagnet puts that of its chassis.
	guidLine = regexp.MustCompile(`^(?:h?(ca)guids?|(switch|rt)guid)\s*=\s*0[xX]([[:xdigit:]]+)\s*(?:\((?:0x)?0*([[:xdigit:]]*)\))?\s*(?:[(#].*)?$`)
	// otherLine matches settings that we have no use for, and the headings of "ibnetdiscover -g".
	otherLine = regexp.MustCompile(`^(?:(?:vendid|devid|sysimgguid)\s*=|Chassis \d|Non-Chassis Nodes|Hostname:)`)
	linkText  = regexp.MustCompile(`lid \d+ ((?:1|2|4|8|12)x(?:[A-Z]DR(?:10)?|\?\?\?))(?:\s|$)`)
)

var unusedKeys = []string{"vendid=", "devid=", "sysimgguid="}

// netFile reads ibnetdiscover's output, or ibsim's short form of it, which has no GUIDs.
type netFile struct {
	*reader
	node     *topology.Node
	nextGUID map[string]uint64 // by topology.GUIDKey
}

func readNetFile(in *reader) error {
	f := netFile{reader: in,
		nextGUID: map[string]uint64{"caguid": 0x100000, "switchguid": topology.FirstSwitchGUID, "rtguid": 0x300000}}
	return in.scan("ibnetdiscover", func(text string) (err error) {
		if slices.ContainsFunc(unusedKeys, func(key string) bool { return strings.HasPrefix(text, key) }) {
			return nil // half of a dump's lines, which need no pattern
		}
		if m := portLine.FindStringSubmatch(text); m != nil {
			return f.addPort(m[1], m[2], m[3], m[4], m[5], text[len(m[0]):])
		}
		if m := nodeLine.FindStringSubmatch(text); m != nil {
			return f.addNode(topology.Kind(strings.Replace(m[1], "Hca", "Ca", 1)), m[2], m[3], m[4])
		}
		if m := guidLine.FindStringSubmatch(text); m != nil {
			f.nextGUID[m[1]+m[2]+"guid"], err = ParseGUID("0x" + cmp.Or(m[4], m[3]))
		} else if !otherLine.MatchString(text) {
			err = errUnknown
		}
		return err
	})
}

func portNumber(text string, limit int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > limit {
		return 0, fmt.Errorf("port number %.20s is outside 1 to %d", text, limit)
	}
	return n, nil
}

func (f *netFile) addNode(kind topology.Kind, ports, name, desc string) error {
	key := topology.GUIDKey[kind]
	numPorts, err := portNumber(ports, topology.MaxNodePorts)
	f.node = &topology.Node{Kind: kind, Name: name, Desc: desc, GUID: f.nextGUID[key], NumPorts: numPorts,
		Line: f.at.number}
	if f.nextGUID[key]++; kind != topology.Switch {
		f.nextGUID[key] += uint64(numPorts)
	}
	return cmp.Or(err, f.keep(f.node))
}

// addPort takes one end of a cable. Both ends give a CA port's GUID, in hex without 0x.
func (f *netFile) addPort(num, guid, peer, peerPort, peerGUID, rest string) error {
	n := f.node
	if n == nil {
		return errors.New("a port comes before any Ca or Switch line")
	}
	p := topology.Port{Peer: peer, Link: topology.DefaultLink, Line: f.at.number}
	var errs [5]error
	p.Num, errs[0] = portNumber(num, n.NumPorts)
	p.PeerPort, errs[1] = portNumber(peerPort, topology.MaxNodePorts)
	switch {
	case n.Kind == topology.Switch:
	case guid != "":
		p.GUID, errs[2] = ParseGUID("0x" + guid)
		if errs[2] == nil && n.Kind == topology.CA {
			errs[3] = f.mention(p.GUID, n.Desc)
		}
	case n.Kind == topology.CA && !f.wantCables:
		return errors.New("the CA's port has no GUID in brackets; " + howToGetPortGUIDs)
	default:
		p.GUID = n.GUID + uint64(p.Num)
	}
	if peerGUID != "" && strings.HasPrefix(peer, "H-") {
		var far uint64
		far, errs[4] = ParseGUID("0x" + peerGUID)
		if errs[4] == nil {
			errs[4] = f.mention(far, quotedIn(rest))
		}
	}
	if i := strings.LastIndexByte(rest, '"'); f.wantCables { // the link comes after the peer's description
		if m := linkText.FindStringSubmatch(rest[i+1:]); m != nil {
			p.Link = m[1]
		}
	}
	return cmp.Or(cmp.Or(errs[:]...), addPort(n, p))
}

func addPort(n *topology.Node, p topology.Port) error {
	for _, first := range n.Ports {
		if first.Num == p.Num {
			return fmt.Errorf("port %d of %.60q is already on line %d", p.Num, n.Name, first.Line)
		}
	}
	n.Ports = append(n.Ports, p)
	return nil
}

// quotedIn returns what stands between the first quote of a line's comment and its last.
func quotedIn(comment string) string {
	_, text, _ := strings.Cut(comment, `"`)
	return text[:max(strings.LastIndexByte(text, '"'), 0)]
}
