package guidlist

import (
	"regexp"
	"strconv"
	"strings"
)

// portLines is a form that names ports, one to a line, and no cables.
type portLines struct {
	tool string
	// port has a group named guid, and may have kind, desc and num. other matches the remaining lines.
	port, other string
}

var portForms = []portLines{
	{"OpenSM's guid2lid", `(?P<guid>0x[[:xdigit:]]{16})\s+0x[[:xdigit:]]{1,4}\s+0x[[:xdigit:]]{1,4}$`, ""},
	{"OpenSM's guid2mkey", `(?P<guid>0x[[:xdigit:]]{16})\s+0x0{16}$`, ""},
	{"ibaddr", `GID (?P<guid>\S+)(?: LID start .*)?$`, ""},
	{"sminfo", `sminfo: sm lid \d+ sm guid (?P<guid>\w+),`, ""},
	{
		"ibroute, dump_fts or opensm-lfts.dump",
		`0x[[:xdigit:]]{4} \d+ [:#] \(?(?:path #\d+ out of \d+: )?(?P<kind>Channel Adapter|Switch|Router)? ?portguid (?P<guid>0x[[:xdigit:]]{16})(?:: '(?P<desc>.*)'|\))`,
		`Unicast lids \[|Lid\s+Out\s+Destination$|Port\s+Info$|\d+ (?:valid )?lids dumped$|0x[[:xdigit:]]{4} \d+ [:#] \(?(?:unknown|illegal|path #\d+ - illegal)`,
	},
	{
		"ibtracert",
		`\[\d+\] -> (?P<kind>ca|switch|router) port \{(?P<guid>0x[[:xdigit:]]{16})\}\[\d+\] lid \S+ "(?P<desc>.*)"`,
		`(?:From|To) (?:ca|switch|router) \{0x`, // these have node GUIDs
	},
	{
		"ibqueryerrors",
		`GUID (?P<guid>0x[[:xdigit:]]+) port (?P<num>\d+):`,
		`(?:Errors|Data Counters) for (?:0x\w+ )?"|GUID 0x\w+ port ALL:|Link info: `,
	},
}

func (f portLines) signature() signature {
	known := regexp.MustCompile(`^(?:` + strings.TrimSuffix(f.port+"|"+f.other, "|") + `)`)
	return signature{known, withCabling(func(c *cabling) error {
		return c.scanFor(f.tool, known, func(m []string) error {
			group := func(name string) string {
				if i := known.SubexpIndex(name); i > 0 {
					return m[i]
				}
				return ""
			}
			if group("guid") == "" {
				return nil
			}
			p, err := c.port(group("guid"), kindOf(group("kind")), group("desc"))
			if num, numErr := strconv.Atoi(group("num")); err == nil && numErr == nil {
				p.seen(num)
			}
			return err
		})
	})}
}
