package guidlist

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"ibstress/internal/topology"
)

// The forms that have a line for each cable, or for each end of one.

const (
	longGUID = `(0x[[:xdigit:]]{16})`
	portsEnd = `(CA|SW|RT)\s+\d+\s+(\d+)\s+` + longGUID
)

var portsLine = regexp.MustCompile(`^` + portsEnd + `\s+(?:(\d+x)\s+(\S+))?(?:[^'(]*-\s+` + portsEnd + `\s+(?:\( '(.*)' - '(.*)' \))?|[^'(-]*'(.*)'$)`)

// readPorts reads the output of "ibnetdiscover -p".
func readPorts(c *cabling) error {
	return c.scanFor("ibnetdiscover -p", portsLine, func(m []string) error {
		return c.cable(end{m[1], m[3], m[2], m[9] + m[11]}, end{m[6], m[8], m[7], m[10]},
			cmp.Or(m[4]+m[5], topology.DefaultLink))
	})
}

var (
	// Older releases print no colon after "Switch".
	linkInfoNode = regexp.MustCompile(`^(?:(Switch):?\s+` + longGUID + `\s*|(CA|Router|Rt|RT):\s+)(.*):$`)
	// With -l, a line begins with the node's GUID and description, and names the far end's GUID too.
	linkInfoLine = regexp.MustCompile(`^(?:` + longGUID + `\s+(?:"(.*?)"\s+)?)?(\d+)\s+(\d+)\[[ \d]*\]\s+==\(\s*(?:(\d+)X\s+(\S+))?.*\)==>\s+` +
		`(?:(?:` + longGUID + `\s+)?(\d+)\s+(\d+))?\[[ \d]*\]\s+"(.*)"`)
)

// readLinkInfo reads the output of iblinkinfo.
func readLinkInfo(c *cabling) error {
	var node end
	far := map[string]bool{} // the LIDs of ends that have no GUID beside them
	err := c.scan("iblinkinfo", func(text string) error {
		if m := linkInfoNode.FindStringSubmatch(text); m != nil {
			node = end{kind: m[1] + m[3], guid: m[2], desc: m[4]}
			return nil
		}
		m := linkInfoLine.FindStringSubmatch(text)
		if m == nil || m[1] == "" && node.guid == "" {
			return errUnknown
		}
		if m[1] != "" && m[2] == "" && (node.kind == "" || node.kind == "Switch") {
			node = end{kind: "CA"} // grep has dropped its heading
		}
		near, link := end{node.kind, cmp.Or(m[1], node.guid), m[4], cmp.Or(m[2], node.desc)}, linkOf(m[5], m[6])
		if m[7] != "" {
			return c.cable(near, end{"", m[7], m[9], m[10]}, link)
		}
		p, num, err := c.end(near)
		if err != nil {
			return err
		}
		p.numPorts = max(p.numPorts, num)
		if c.byLID[lidKey(m[3], p.desc)] = p; m[8] != "" {
			far[lidKey(m[8], m[10])] = true
			c.cableByLIDs(lidKey(m[3], p.desc), m[4], lidKey(m[8], m[10]), m[9], link)
		}
		return nil
	})
	hasCA, missing := false, 0
	for _, p := range c.order {
		hasCA = hasCA || p.kind != topology.Switch
	}
	for lid := range far {
		if c.byLID[lid] == nil {
			missing++
		}
	}
	switch {
	case err != nil:
	case !hasCA:
		return errors.New("this output of iblinkinfo has the GUIDs of switches only; run it without options, or " +
			"with -l")
	case missing > 0:
		c.warn("cables lead to %d nodes whose GUIDs are not in the file", missing)
	}
	return err
}

// lidKey tells ports apart by their descriptions where no SM has given them LIDs.
func lidKey(lid, desc string) string {
	if lid == "0" {
		return lid + " " + strings.TrimSpace(desc)
	}
	return lid
}

const lstEnd = `\{ (SW|CA|R[tT])(?:-SM)? Ports:([[:xdigit:]]+) SystemGUID:\S+ NodeGUID:([[:xdigit:]]{16}) PortGUID:([[:xdigit:]]{16}) ` +
	`VenID:\S+ DevID:\S+ Rev:\S+ +(?:\{(.*?)\} )?LID:\S+ PN:([[:xdigit:]]+) \} `

var lstLine = regexp.MustCompile(`^` + lstEnd + lstEnd + `PHY=(\w+?)x? LOG=\S+ SPD=(\S+)`)

// readLst reads the list of links that OpenSM (opensm-subnet.lst) and ibdiagnet write. Its numbers are hex.
func readLst(c *cabling) error {
	return c.scanFor("a .lst file", lstLine, func(m []string) error {
		var ports [2]*endPort
		var nums [2]int
		for i, e := range [][]string{m[1:7], m[7:13]} {
			p, num, err := c.end(end{e[0], "0x" + e[3], decimal("0x" + e[5]), e[4]})
			if err != nil {
				return err
			}
			p.numPorts, _ = strconv.Atoi(decimal("0x" + e[1]))
			p.nodeGUID, _ = ParseGUID("0x" + e[2])
			ports[i], nums[i] = p, num
		}
		return c.connect(ports[0], nums[0], ports[1], nums[1], linkOf(m[13], m[14]))
	})
}

// decimal spells a number that has 0x without it, and leaves other text as it is.
func decimal(text string) string {
	if n, err := strconv.ParseUint(text, 0, 64); err == nil && hasHexPrefix(text) {
		return strconv.FormatUint(n, 10)
	}
	return text
}

var neighborsLine = regexp.MustCompile(`^` + longGUID + `:(\d+)\s+` + longGUID + `:(\d+)$`)

// readNeighbors reads OpenSM's cache of cables.
func readNeighbors(c *cabling) error {
	return c.scanFor("OpenSM's neighbors", neighborsLine, func(m []string) error {
		return c.cable(end{guid: m[1], num: m[2]}, end{guid: m[3], num: m[4]}, topology.DefaultLink)
	})
}

var (
	netDumpSwitch = regexp.MustCompile(`^"(.*)",\s*[^,]*,\s*` + longGUID + `,\s*LID\s+\d+`)
	// A port has a label such as 1/2/1, and in newer releases its number after that.
	netDumpPort = regexp.MustCompile(`^([\w/]+)\s*:(?:\s*(\d+)\s*:)?\s*[A-Z]+\s*:(?:[^"]*?\s(\d+)x\s*:\s*(\S+)[^"]*?:\s*` + longGUID + `\s*:\s*([\w/]+)\s*:[^"]*"(.*)"$)?`)
)

// readNetDump reads ibdiagnet's net_dump: a table of ports for each switch. A
// neighbour that has no table of its own may be a CA.
func readNetDump(c *cabling) error {
	var sw end
	numbers := map[[2]string]string{} // by GUID and label
	return c.scan("ibdiagnet's net_dump", func(text string) error {
		if m := netDumpSwitch.FindStringSubmatch(text); m != nil {
			sw = end{kind: "switch", guid: m[2], desc: m[1]}
			return nil
		}
		m := netDumpPort.FindStringSubmatch(text)
		if m == nil || m[5] == "" && strings.Contains(text, "0x") {
			return errUnknown
		}
		near := sw
		near.num = cmp.Or(m[2], m[1])
		numbers[[2]string{sw.guid, m[1]}] = near.num
		c.later(func() error {
			return c.cable(near, end{"", m[5], cmp.Or(numbers[[2]string{m[5], m[6]}], m[6]), m[7]}, linkOf(m[3], m[4]))
		})
		return nil
	})
}
