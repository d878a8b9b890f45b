package results

import (
	"fmt"
	"slices"
	"strings"

	"ibstress/internal/human"
)

// The findings of TableChecks.
const (
	FindingNoRoute      = "no_route"
	FindingMulticastGap = "multicast_gap"
	FindingCreditLoop   = "credit_loop"
	FindingLIDsChanged  = "lids_changed"
)

// passedWords has a few words for each check that has found nothing.
var passedWords = map[string]string{
	FindingNoRoute:      "every route is there",
	FindingMulticastGap: "every group reaches its members",
	FindingCreditLoop:   "no credit loop",
	FindingLIDsChanged:  "no LID changed",
}

func passedChecks(d Diagnosis) (words []string) {
	for _, f := range d.Findings {
		if f.Value == 0 && passedWords[f.Name] != "" {
			words = append(words, passedWords[f.Name])
		}
	}
	return words
}

// TableChecks is what a lab has found in its switches' own tables, at the end of a run.
// Nodes are named by their descriptions.
type TableChecks struct {
	// Ports counts the CA ports whose link was up, and Groups the groups whose trees were followed.
	Ports  int `json:"ports"`
	Groups int `json:"groups"`
	// SMBusy says that the SM was still at work, so what the tables lack may yet have come.
	SMBusy bool `json:"sm_busy,omitempty"`

	NoRoute       []MissingRoutes `json:"no_route,omitempty"`
	MulticastGaps []MulticastGap  `json:"multicast_gaps,omitempty"`
	// CreditLoop has the switches' ports whose packets can wait for each other in a circle.
	CreditLoop []string `json:"credit_loop,omitempty"`
	// CreditLoopUnknown says why it is not known whether there is one, if so.
	CreditLoopUnknown string      `json:"credit_loop_unknown,omitempty"`
	LIDsChanged       []LIDChange `json:"lids_changed,omitempty"`
}

// MissingRoutes is the pairs of ports that share a partition, and whose packets end at one place.
type MissingRoutes struct {
	// LostAt is a switch, or a port that is not active.
	LostAt string `json:"lost_at"`
	Pairs  int64  `json:"pairs"`
	// From is the source of one of the pairs, and To has their destinations, up to 100,000 in a result.
	From string   `json:"from"`
	To   []string `json:"to"`
}

// MulticastGap is a group whose tree misses members, or has a loop.
type MulticastGap struct {
	MLID   uint16   `json:"mlid"`
	Missed []string `json:"missed,omitempty"`
	// Switches are those to which the missed members are cabled.
	Switches []string `json:"switches,omitempty"`
	LoopAt   string   `json:"loop_at,omitempty"`
}

// LIDChange is a port that has another LID than when the run began.
type LIDChange struct {
	Port string `json:"port"`
	From uint16 `json:"from"`
	To   uint16 `json:"to"`
}

// firstNames joins the first few of some names.
func firstNames(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:shown], ", ") + " and " + human.Count(len(names)-shown) + " more"
}

// Findings returns one for each check. That of a check that has found nothing has the value 0.
func (c *TableChecks) Findings() []Finding {
	found := []Finding{c.noRoute(), c.multicastGaps(), c.creditLoop()}
	if c.Groups == 0 {
		found = slices.Delete(found, 1, 2)
	}
	for i, f := range found {
		if c.SMBusy && f.Value > 0 {
			found[i].Name, found[i].Text = FindingUnverified, "the SM was still at work at the end; until then, "+f.Text
		}
	}
	return append(found, c.lidsChanged())
}

func (c *TableChecks) creditLoop() Finding {
	switch {
	case c.CreditLoopUnknown != "":
		return Finding{Name: FindingCreditLoop + "_unknown", Value: 1,
			Text: "on one lane the routes would have a credit loop, and their lanes are not known: " + c.CreditLoopUnknown}
	case len(c.CreditLoop) == 0:
		return Finding{Name: FindingCreditLoop, Text: "the routes between hosts have no credit loop"}
	}
	return Finding{Name: FindingCreditLoop, Value: 1,
		Text: "the routes between hosts have a credit loop, which can stop a busy fabric: " + firstNames(c.CreditLoop)}
}

func (c *TableChecks) lidsChanged() Finding {
	if len(c.LIDsChanged) == 0 {
		return Finding{Name: FindingLIDsChanged, Text: "every port has kept its LID"}
	}
	var changes []string
	for _, change := range c.LIDsChanged {
		changes = append(changes, fmt.Sprintf("%s (%d to %d)", change.Port, change.From, change.To))
	}
	return Finding{Name: FindingLIDsChanged, Value: float64(len(changes)),
		Text: human.Plural(len(changes), "port") + " got another LID, which breaks their connections: " + firstNames(changes)}
}

func (c *TableChecks) noRoute() Finding {
	if len(c.NoRoute) == 0 {
		return Finding{Name: FindingNoRoute, Text: "every pair of " + human.Plural(c.Ports, "port") + " that shares a partition has a route"}
	}
	var pairs int64
	var places []string
	for _, m := range c.NoRoute {
		pairs += m.Pairs
		places = append(places, m.LostAt)
	}
	first := c.NoRoute[0]
	return Finding{Name: FindingNoRoute, Value: float64(pairs), Text: fmt.Sprintf(
		"no route for %s of ports in one partition, as from %s to %s; their packets end at %s",
		human.Plural(pairs, "pair"), first.From, firstNames(first.To[:min(len(first.To), 1)]), firstNames(places))}
}

func (c *TableChecks) multicastGaps() Finding {
	if len(c.MulticastGaps) == 0 {
		return Finding{Name: FindingMulticastGap, Text: "the switches carry " + human.Plural(c.Groups, "group") + " to all members, without a loop"}
	}
	first := c.MulticastGaps[0]
	var faults []string
	if len(first.Missed) > 0 {
		faults = append(faults, "misses "+firstNames(first.Missed)+", on "+firstNames(first.Switches))
	}
	if first.LoopAt != "" {
		faults = append(faults, "has a loop through "+first.LoopAt)
	}
	return Finding{Name: FindingMulticastGap, Value: float64(len(c.MulticastGaps)), Text: fmt.Sprintf(
		"the switches do not carry %s to all members: the tree of MLID %#x %s",
		human.Plural(len(c.MulticastGaps), "group"), first.MLID, strings.Join(faults, ", and "))}
}
