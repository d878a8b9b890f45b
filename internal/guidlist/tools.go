package guidlist

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// scan calls each for all lines but comments. A line that it does not know
// makes it return errUnknown.
func (in *reader) scan(tool string, each func(text string) error) error {
	for in.next() {
		if isComment(in.at.text) {
			continue
		}
		if err := each(in.at.text); errors.Is(err, errUnknown) {
			return fmt.Errorf("%.60q does not belong in the output of %s, which this file began as", in.at.text, tool)
		} else if err != nil {
			return err
		}
	}
	return nil
}

var errUnknown = errors.New("unknown line")

const portsEnd = `(CA|SW|RT)\s+\d+\s+\d+\s+(0x[[:xdigit:]]{16})`

var portsLine = regexp.MustCompile(`^` + portsEnd + `\s(?:[^'(]*-\s+` + portsEnd + `\s)?`)

// readPorts reads the output of "ibnetdiscover -p": a line for each end of each cable.
func readPorts(in *reader) error {
	return in.scan("ibnetdiscover -p", func(text string) error {
		m := portsLine.FindStringSubmatch(text)
		if m == nil {
			return errUnknown
		}
		for _, end := range [][]string{m[1:3], m[3:5]} {
			if end[0] == "CA" {
				if err := in.mention(end[1]); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// readNodeRecords reads saquery's output.
func readNodeRecords(in *reader) error {
	nodeType, pending := "", false
	errCut := errors.New("a NodeRecord lacks its node_type or port_guid; is the file cut short?")
	err := in.scan("saquery", func(text string) error {
		key, value, ok := strings.Cut(text, "..")
		switch value = strings.TrimLeft(value, "."); {
		case text == "NodeRecord dump:":
			if pending {
				return errCut
			}
			nodeType, pending = "", true
		case !ok:
			return errUnknown
		case key == "node_type":
			nodeType = value
		case key == "port_guid":
			if nodeType == "" {
				return errCut
			}
			pending = false
			if strings.EqualFold(nodeType, "Channel Adapter") {
				return in.addWhole(value)
			}
		}
		return nil
	})
	if err == nil && pending {
		return errCut
	}
	return err
}

// addWhole adds a GUID from a tool that always prints 0x and 16 digits.
func (in *reader) addWhole(text string) error {
	if len(text) < len("0x")+16 {
		return fmt.Errorf("%q has fewer than 16 digits; is the file cut short?", text)
	}
	return in.add(text)
}

// readIbstat reads ibstat's output, for any number of devices and ports.
func readIbstat(in *reader) error {
	var down, ethernet tally
	var state, guid string
	var guidLine line
	// The link layer, if there is one, follows the GUID.
	finishPort := func(linkLayer string) error {
		if guid == "" {
			return nil
		}
		here, text := in.at, guid
		in.at, guid = guidLine, ""
		if linkLayer == "Ethernet" {
			in.note(&ethernet, text)
		} else if err := in.addWhole(text); err != nil {
			return err
		} else if state != "" && state != "Active" {
			in.note(&down, text)
		}
		in.at, state = here, ""
		return nil
	}
	err := in.scan("ibstat", func(text string) error {
		key, value, ok := strings.Cut(text, ":")
		value = strings.TrimSpace(value)
		if key == "Link layer" {
			return finishPort(value)
		}
		if err := finishPort(""); err != nil {
			return err
		}
		switch {
		case key == "State":
			state = value
		case key == "Port GUID":
			guid, guidLine = value, in.at
		case key == "Node GUID" || key == "System image GUID" || key == "Capability mask" || strings.HasPrefix(key, "CA"):
		case !ok || holdsGUID(text):
			return errUnknown
		}
		return nil
	})
	if err == nil {
		err = finishPort("")
	}
	in.report(ethernet, "Ethernet ports are left out")
	in.report(down, "ports that were not active are in the list")
	return err
}

var guid2lidLine = regexp.MustCompile(`^(0x[[:xdigit:]]{16})\s+0x[[:xdigit:]]{1,4}\s+0x[[:xdigit:]]{1,4}$`)

// readGUID2LID reads OpenSM's cache of each port's range of LIDs.
func readGUID2LID(in *reader) error {
	in.warnOfSwitches("a guid2lid file")
	return in.scan("OpenSM's guid2lid", func(text string) error {
		m := guid2lidLine.FindStringSubmatch(text)
		if m == nil {
			return errUnknown
		}
		return in.add(m[1])
	})
}
