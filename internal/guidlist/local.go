package guidlist

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
)

var (
	localStart = regexp.MustCompile(`^(?:CA\s+'.*'$|CA: '.*'$|Port GUID:\s*0x\S+$|Infiniband device '.*' port \d+ status:$|default gid:\s|hca_id:\s)`)
	localPort  = regexp.MustCompile(`^(?:CA:?\s+'|Port \d+:|Infiniband device '|hca_id:|port:)`)
)

// localFields are the fields of a port that matter, by columnName.
var localFields = map[string]string{"portguid": "guid", "defaultgid": "guid", "gid0": "guid", "state": "state",
	"linklayer": "layer"}

// readLocal reads what ibstat, ibstatus and "ibv_devinfo -v" say of any number
// of devices and ports, also after grep has picked some of its lines.
func readLocal(in *reader) error {
	var down, ethernet tally
	port, devinfo := map[string]field{}, false
	finishPort := func() error {
		guid, ok := port["guid"]
		state, layer, here := strings.ToLower(port["state"].value), port["layer"].value, in.at
		clear(port)
		if !ok {
			return nil
		}
		in.at = guid.at
		if layer == "Ethernet" {
			in.note(&ethernet, guid.value)
		} else if err := cmp.Or(checkWhole(guid.value), in.add(guid.value)); err != nil {
			return err
		} else if state != "" && !strings.Contains(state, "active") {
			in.note(&down, guid.value)
		}
		in.at = here
		return nil
	}
	err := in.scan("ibstat, ibstatus or ibv_devinfo", func(text string) error {
		key, value, hasColon := strings.Cut(text, ":")
		name := localFields[columnName(key)]
		devinfo = devinfo || key == "hca_id"
		_, again := port[name]
		if again || localPort.MatchString(text) {
			if err := finishPort(); err != nil {
				return err
			}
		}
		switch {
		case name != "":
			port[name] = field{strings.TrimSpace(value), in.at}
		case key == "Node GUID" || key == "System image GUID" || key == "Capability mask" ||
			strings.HasPrefix(key, "CA") || localPort.MatchString(text):
		case devinfo && !strings.HasPrefix(in.at.raw, text): // its hundreds of other lines are all indented
		case !hasColon || holdsGUID(text):
			return errUnknown
		}
		return nil
	})
	if err == nil {
		err = finishPort()
	}
	if err == nil && len(in.guids)+ethernet.count == 0 {
		return errors.New("the output has node GUIDs only; run ibstat without -s, or ibv_devinfo with -v")
	}
	in.report(ethernet, "Ethernet ports are left out")
	in.report(down, "ports that were not active are in the list")
	return err
}
