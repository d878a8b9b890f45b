package job

import (
	"maps"
	"slices"

	"ibstress/internal/fabric"
)

// ExpectGroup says which ports are to get a group's packets when the run's last phase is over. A lab then
// holds its switches' tables against that, before anything is cleaned up. A later call for the MLID replaces this one.
func (s *Session) ExpectGroup(mlid uint16, members []uint64) {
	if s.expected == nil {
		s.expected = map[uint16][]uint64{}
	}
	s.expected[mlid] = members
}

// ExpectedGroups returns those of all loads, by their MLIDs.
func (p *Plan) ExpectedGroups() (groups []fabric.Group) {
	for _, s := range p.Sessions() {
		for _, mlid := range slices.Sorted(maps.Keys(s.expected)) {
			groups = append(groups, fabric.Group{MLID: mlid, Members: s.expected[mlid]})
		}
	}
	return groups
}
