package osmtest

import (
	"fmt"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// scale is what a selector applies to: the MTU, the rate or the packet lifetime.
type scale struct {
	name string
	// size orders the codes. It is 0 for one that has no meaning.
	size func(code uint8) float64
	// gap is the least factor between two sizes that all SMs order alike.
	gap float64
}

var (
	mtuScale  = scale{"MTU", mtuBytes, 2}
	rateScale = scale{"rate", dataMbps, 1.5} // some SMs order rates by their names, and not by their data
	lifeScale = scale{"packet lifetime", func(code uint8) float64 { return float64(uint64(1) << code) }, 2}
)

func mtuBytes(code uint8) float64 {
	if code < mtu256 || code > mtu4096 {
		return 0
	}
	return float64(int(128) << code)
}

// dataMbps returns what a rate carries. Those of SDR, DDR and QDR spend 2 bits of 10 on their coding.
func dataMbps(code uint8) float64 {
	const lastOfQDR = 10
	if code <= lastOfQDR {
		return 0.8 * float64(mad.Mbps(code))
	}
	return float64(mad.Mbps(code))
}

// around returns a code, and the next below and above it if there are any.
func (s scale) around(own uint8) []uint8 {
	below, above := own, own
	for code := range uint8(codeBits + 1) {
		switch size := s.size(code); {
		case size == 0:
		case size*s.gap <= s.size(own) && (below == own || size > s.size(below)):
			below = code
		case size >= s.size(own)*s.gap && (above == own || size < s.size(above)):
			above = code
		}
	}
	return slices.Compact([]uint8{below, own, above})
}

// selection is a selector with its code.
type selection struct {
	scale
	selector, code uint8
}

// selections returns each selector with each code around one.
func (s scale) selections(own uint8) (all []selection) {
	for _, selector := range []uint8{mad.GreaterThan, mad.LessThan, mad.Exactly, mad.Best} {
		for _, code := range s.around(own) {
			all = append(all, selection{s, selector, code})
		}
	}
	return all
}

// wire returns the byte of a request.
func (s selection) wire() uint8 { return s.selector | s.code }

func (s selection) admits(code uint8) bool {
	switch s.selector {
	case mad.GreaterThan:
		return s.size(code) > s.size(s.code)
	case mad.LessThan:
		return s.size(code) < s.size(s.code)
	case mad.Exactly:
		return code == s.code
	}
	return true
}

func (s selection) String() string {
	words := map[uint8]string{mad.GreaterThan: "greater than", mad.LessThan: "less than", mad.Exactly: "exactly", mad.Best: "best, with"}
	return fmt.Sprintf("%s %s code %d", s.name, words[s.selector], s.code)
}

// pathSelector is a scale as a PathRecord has it.
type pathSelector struct {
	scale
	mask mad.Mask
	in   func(*mad.Path) *uint8
	// ofRoute says that the links limit it, and that more is better.
	ofRoute bool
}

var pathSelectors = []pathSelector{
	{mtuScale, byPathMTU, func(p *mad.Path) *uint8 { return &p.MTU }, true},
	{rateScale, byPathRate, func(p *mad.Path) *uint8 { return &p.Rate }, true},
	{lifeScale, mad.PathLifeSelector | mad.PathLife, func(p *mad.Path) *uint8 { return &p.Life }, false},
}

// pathSelectors asks for one path with each selector, at and around the path's own values.
func (c *recordChecks) pathSelectors() {
	if c.light {
		c.skip("not unasked on a real port: give -f v")
		return
	}
	if option, ok := c.pathLimit(); ok {
		c.skip("with " + option + ", OpenSM's paths do not show the values that its selectors go by")
		return
	}
	ends := mad.Path{SLID: c.LID, DLID: c.LID}
	if other, ok := c.view.otherCA(); ok {
		ends.DLID = other.LID
	}
	const byEnds = mad.PathSLID | mad.PathDLID
	record, ok := c.recordOf(fmt.Sprintf("the path to LID 0x%X", ends.DLID), c.ask(pathRequest(byEnds, ends)), mad.PathSize)
	if !ok {
		return
	}
	path, asked := mad.ParsePath(record), 0
	for _, p := range pathSelectors {
		own := *p.in(&path) & codeBits
		selections := p.selections(own)
		build := func(i int) sa.Request {
			wanted := ends
			*p.in(&wanted) = selections[i].wire()
			return pathRequest(byEnds|p.mask, wanted)
		}
		c.each(len(selections), build, func(i int, r sa.Reply) { c.judgePath(p, own, selections[i], r) })
		asked += len(selections)
	}
	c.note(human.Plural(asked, "request"))
}

// pathLimit returns an option of a lab's SM with which a path shows less than its route has.
func (c *recordChecks) pathLimit() (option string, ok bool) {
	for _, option := range []string{"max_rate_enum", "use_original_extended_sa_rates_only", "enable_quirks"} {
		if c.Fabric.Status().Setup.Options[option] != "" {
			return option, true
		}
	}
	return "", false
}

// judgePath leaves it to the SA whether it changes a path to fit a selector, or finds none.
// Only of a lab's SM is it known that a path without selectors has all that its route allows.
func (c *recordChecks) judgePath(p pathSelector, own uint8, s selection, r sa.Reply) {
	if r.Is(mad.NoRecords) && !s.admits(own) {
		return
	}
	what := fmt.Sprintf("a path of %s code %d, asked for with %v", p.name, own, s)
	record, ok := c.recordOf(what, r, mad.PathSize)
	if !ok {
		return
	}
	path := mad.ParsePath(record)
	got := *p.in(&path) & codeBits
	more, less := p.size(got) > p.size(own), p.size(got) < p.size(own)
	switch {
	case !s.admits(got):
		c.failf("%s: the reply has code %d, which the selector excludes", what, got)
	case s.selector == mad.Best && (p.ofRoute && less || !p.ofRoute && more):
		c.failf("%s: the reply has code %d, which is not the best", what, got)
	case p.ofRoute && more && c.inLab():
		c.failf("%s: the reply has code %d, which the route cannot carry", what, got)
	}
}

// joinSelectors joins a group with each selector, at and around the group's own MTU and rate.
// OpenSM ignores a join's packet lifetime.
func (c *multicastChecks) joinSelectors() {
	m := c.groups.numbered(selectedGroup)
	create := c.groups.selecting(mad.CreateMask, m, mad.LessThan|mtu4096, 0) // so that there is a larger MTU
	group, ok := c.groups.memberOf("creating "+m.MGID.String(), c.ask(create))
	if !ok {
		return
	}
	judge := func(own uint8, s selection, join sa.Request) {
		t := trial{fmt.Sprintf("a join of a group of %s code %d, with %v", s.name, own, s), join}
		if !s.admits(own) {
			c.expect(mad.Invalid, t)
		} else if got, ok := c.groups.memberOf(t.what, c.ask(join)); ok {
			c.sameFields(t.what, chosenFields(&group), chosenFields(&got))
		}
	}
	mtu, rate := group.MTU&codeBits, group.Rate&codeBits
	for _, s := range mtuScale.selections(mtu) {
		judge(mtu, s, c.groups.selecting(mad.JoinMask, m, s.wire(), 0))
	}
	for _, s := range rateScale.selections(rate) {
		judge(rate, s, c.groups.selecting(mad.JoinMask, m, 0, s.wire()))
	}
}
