package job

import (
	"errors"
	"os"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/guidlist"
)

// DefaultGUIDFile is read, as the C tool does, if it exists and no other is named.
const DefaultGUIDFile = "port_guids.list"

// HasDefaultGUIDFile reports whether a run that names no list of ports has one all the same.
func HasDefaultGUIDFile() bool {
	_, err := os.Stat(DefaultGUIDFile)
	return err == nil
}

// Lists keeps lists of ports by file for several plans, since standard input gives one only once.
type Lists map[string]*guidlist.List

// ReadGUIDs reads a list of ports from a file, or for "-" from standard input.
func ReadGUIDs(name string) (*guidlist.List, error) {
	in := os.Stdin
	if name == "-" {
		name = "standard input"
	} else {
		f, err := os.Open(name)
		if err != nil {
			return nil, exit.Usage(err)
		}
		defer f.Close()
		in = f
	}
	list, err := guidlist.Read(name, in)
	return &list, exit.Usage(err)
}

func (p *Plan) readList(lists Lists) (err error) {
	takesList := slices.ContainsFunc(p.Sessions(), func(s *Session) bool { return !s.Kind.OwnPorts })
	switch {
	case !takesList:
		return nil
	case len(p.GUIDs) > 0:
		p.List, err = listOf(p.GUIDs)
	case p.GUIDFile != "":
		p.List, err = lists.read(p.GUIDFile)
	case HasDefaultGUIDFile():
		p.GUIDFile = DefaultGUIDFile
		p.List, err = ReadGUIDs(DefaultGUIDFile)
		if err == nil {
			p.List.Warnings = slices.Insert(p.List.Warnings, 0, "using the ports in "+DefaultGUIDFile+", as there is no -F")
		}
	}
	if err != nil || p.List == nil {
		return err
	}
	return p.Rank.checkPorts(len(p.List.GUIDs))
}

func (lists Lists) read(file string) (*guidlist.List, error) {
	if list := lists[file]; list != nil {
		return list, nil
	}
	list, err := ReadGUIDs(file)
	if err == nil && lists != nil {
		lists[file] = list
	}
	return list, err
}

func listOf(guids []uint64) (*guidlist.List, error) {
	sorted := slices.Sorted(slices.Values(guids))
	if sorted[0] == 0 || len(slices.Compact(sorted)) < len(guids) {
		return nil, errors.New("the GUIDs have a 0, or a port twice")
	}
	return &guidlist.List{GUIDs: slices.Clone(guids)}, nil
}
