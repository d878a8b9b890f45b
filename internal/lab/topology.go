package lab

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	nodeLine = regexp.MustCompile(`^(Ca|Hca|Switch|Rt)\s+(\d+)\s+"([^"]+)"\s*(?:#\s*(?:"([^"]*)")?.*)?$`)
	portLine = regexp.MustCompile(`^\[(\d+)\](?:\[ext \d+\])?\s*(?:\((?:0x)?([[:xdigit:]]+)\))?\s*"([^"]+)"\s*\[(\d+)\](.*)$`)
	guidLine = regexp.MustCompile(`^(caguid|hcaguids|switchguid|rtguid)\s*=\s*0[xX]([[:xdigit:]]+)\s*(?:[(#].*)?$`)
	// otherLine matches settings that a lab has no use for, and the headings of "ibnetdiscover -g".
	otherLine = regexp.MustCompile(`^(?:(?:vendid|devid|sysimgguid)\s*=|Chassis \d|Non-Chassis Nodes|Hostname:|ibwarn:)`)
	linkText  = regexp.MustCompile(`lid \d+ ((?:1|2|4|8|12)x[A-Z]DR(?:10)?)\b[^"]*$`)
)

// lineError is a fault in one line of a topology file.
type lineError struct {
	line  int
	cause string
}

func (e *lineError) Error() string { return fmt.Sprintf("%d: %s", e.line, e.cause) }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line, fmt.Sprintf(format, args...)}
}

func loadTopology(path string) (*fabric, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	f, err := parseTopology(file)
	if _, ok := errors.AsType[*lineError](err); ok {
		return nil, fmt.Errorf("%s:%w", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// parseTopology reads ibnetdiscover's output, or a short form without GUIDs.
func parseTopology(r io.Reader) (*fabric, error) {
	p := topologyParser{next: map[kind]uint64{kindCA: 0x100000, kindSwitch: firstSwitchGUID, kindRouter: 0x300000}}
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	for lines.Scan() {
		p.line++
		if err := p.parse(strings.TrimSpace(lines.Text())); err != nil {
			return nil, err
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, errorAt(p.line+1, "the line is longer than 64 KiB")
	} else if err != nil {
		return nil, err
	}
	if err := p.fabric.settle(); err != nil {
		return nil, err
	}
	return &p.fabric, nil
}

type topologyParser struct {
	fabric fabric
	line   int
	next   map[kind]uint64 // the GUID of the next node of each kind
}

func (p *topologyParser) parse(text string) error {
	if text == "" || text[0] == '#' {
		return nil
	}
	if m := portLine.FindStringSubmatch(text); m != nil {
		return p.addPort(m[1], m[2], m[3], m[4], m[5])
	}
	if m := nodeLine.FindStringSubmatch(text); m != nil {
		return p.addNode(kind(strings.Replace(m[1], "Hca", "Ca", 1)), m[2], m[3], m[4])
	}
	if m := guidLine.FindStringSubmatch(text); m != nil {
		guid, err := p.guid(m[2])
		k := kindCA
		for other, key := range guidKey {
			if key == m[1] {
				k = other
			}
		}
		p.next[k] = guid
		return err
	}
	if otherLine.MatchString(text) {
		return nil
	}
	return errorAt(p.line, "%.60q is not a line of a topology; save the output of ibnetdiscover, run without options", text)
}

func (p *topologyParser) guid(hex string) (uint64, error) {
	guid, err := strconv.ParseUint(hex, 16, 64)
	if err != nil || guid == 0 {
		return 0, errorAt(p.line, "0x%.40s is not a GUID: it must have 64 bits at most, and not be zero", hex)
	}
	return guid, nil
}

func (p *topologyParser) portNumber(text string, limit int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > limit {
		return 0, errorAt(p.line, "port number %.20s is outside 1 to %d", text, limit)
	}
	return n, nil
}

func (p *topologyParser) addNode(k kind, ports, name, desc string) error {
	numPorts, err := p.portNumber(ports, maxNodePorts)
	switch {
	case err != nil:
		return err
	case len(name) > maxNodeName || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '#' || r == '@' }):
		return errorAt(p.line, "node name %.60q: ibsim takes at most %d bytes, and no # or @", name, maxNodeName)
	case len(p.fabric.nodes) == maxLIDs:
		return errorAt(p.line, "more than %d nodes, which is all the LIDs of a subnet", maxLIDs)
	}
	desc, _, _ = strings.Cut(desc[:min(len(desc), 64)], "\x00")
	p.fabric.nodes = append(p.fabric.nodes, &node{kind: k, name: name, desc: desc, guid: p.next[k], numPorts: numPorts, line: p.line})
	p.next[k]++
	if k != kindSwitch {
		p.next[k] += uint64(numPorts)
	}
	return nil
}

func (p *topologyParser) addPort(num, guid, peer, peerPort, rest string) (err error) {
	if len(p.fabric.nodes) == 0 {
		return errorAt(p.line, "a port comes before any Ca or Switch line")
	}
	n := p.fabric.nodes[len(p.fabric.nodes)-1]
	pt := port{peer: peer, link: defaultLink, line: p.line}
	if pt.num, err = p.portNumber(num, n.numPorts); err != nil {
		return err
	}
	if pt.peerPort, err = p.portNumber(peerPort, maxNodePorts); err != nil {
		return err
	}
	if m := linkText.FindStringSubmatch(rest); m != nil {
		pt.link = m[1]
	}
	if n.kind != kindSwitch {
		pt.guid = n.guid + uint64(pt.num)
		if guid != "" {
			if pt.guid, err = p.guid(guid); err != nil {
				return err
			}
		}
	}
	i, found := n.search(pt.num)
	if found {
		return errorAt(p.line, "port %d of %q is already on line %d", pt.num, n.name, n.ports[i].line)
	}
	n.ports = slices.Insert(n.ports, i, pt)
	return nil
}

func (n *node) search(num int) (int, bool) {
	return slices.BinarySearchFunc(n.ports, num, func(p port, num int) int { return p.num - num })
}
