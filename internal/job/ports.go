package job

import (
	"context"
	"maps"
	"os"
	"slices"

	"ibstress/internal/guidlist"
	"ibstress/internal/human"
)

// DefaultGUIDFile is read, as the C tool does, if it exists and no other is named.
const DefaultGUIDFile = "port_guids.list"

// ReadGUIDs reads a list of ports from a file, or for "-" from standard input.
func ReadGUIDs(name string) (*guidlist.List, error) {
	in := os.Stdin
	if name == "-" {
		name = "standard input"
	} else {
		f, err := os.Open(name)
		if err != nil {
			return nil, Usage(err)
		}
		defer f.Close()
		in = f
	}
	list, err := guidlist.Read(name, in)
	return &list, Usage(err)
}

func (s *Settings) readGUIDs() (err error) {
	if s.NoPorts || s.GUIDs != nil {
		return nil
	}
	var warnings []string
	if _, err := os.Stat(DefaultGUIDFile); s.GUIDFile == "" && err == nil {
		s.GUIDFile, warnings = DefaultGUIDFile, []string{"using the ports in " + DefaultGUIDFile + ", as there is no -F"}
	}
	if s.GUIDFile == "" {
		return nil
	}
	if s.GUIDs, err = ReadGUIDs(s.GUIDFile); err != nil {
		return err
	}
	s.GUIDs.Warnings = append(warnings, s.GUIDs.Warnings...)
	return s.Shard.checkPorts(len(s.GUIDs.GUIDs))
}

func (s Shard) checkPorts(n int) error {
	if n < s.Of {
		return Usagef("%s cannot be shared among %d ranks", human.Plural(n, "port"), s.Of)
	}
	return nil
}

// Ports is the ports of a run. Mine is this rank's share, which begins at All[First].
type Ports struct {
	All, Mine []uint64
	First     int
}

// Ports returns the ports of the user's list, or else the fabric's CA ports.
func (s *Session) Ports(ctx context.Context, l *Load) (p Ports, err error) {
	if s.all == nil && s.Settings.GUIDs != nil {
		s.all = s.Settings.GUIDs.GUIDs
	}
	if s.all == nil {
		s.all = s.Target.GUIDs()
	}
	if s.all == nil {
		if s.all, err = s.Discover(ctx, l); err != nil {
			return p, err
		}
	}
	first, limit := s.Settings.Shard.Span(len(s.all))
	s.UsePorts(l, limit-first)
	return Ports{All: s.all, Mine: s.all[first:limit], First: first}, s.Settings.Shard.checkPorts(len(s.all))
}

// UsePorts says that a load acts for only the first n of this rank's ports.
func (s *Session) UsePorts(l *Load, n int) {
	s.used[l] = n
	s.Result.Ports.Total = slices.Max(slices.Collect(maps.Values(s.used)))
}
