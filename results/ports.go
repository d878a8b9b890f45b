package results

import "strconv"

// NamePorts records the node description of each port that failed or was among
// the last to be back. describe returns nothing for a port that has none.
func (r *Result) NamePorts(describe func(guid uint64) string) {
	var guids []string
	for _, port := range r.Ports.Failed {
		guids = append(guids, port.GUID)
	}
	for _, l := range r.measured() {
		if l.Back == nil {
			continue
		}
		for _, port := range l.Back.Stragglers {
			guids = append(guids, port.GUID)
		}
	}
	r.Ports.Names = map[string]string{}
	for _, guid := range guids {
		number, _ := strconv.ParseUint(guid, 0, 64) // no port has the GUID 0
		if name := describe(number); name != "" {
			r.Ports.Names[guid] = name
		}
	}
}

// name returns a port's GUID, after its node's description if that is known.
func (p Ports) name(guid string) string {
	if name := p.Names[guid]; name != "" {
		return name + " (" + guid + ")"
	}
	return guid
}
