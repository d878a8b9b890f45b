package settings

import (
	"os"

	"ibstress/internal/exit"
	"ibstress/internal/guidlist"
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
			return nil, exit.Usage(err)
		}
		defer f.Close()
		in = f
	}
	list, err := guidlist.Read(name, in)
	return &list, exit.Usage(err)
}

func (s *Run) readGUIDs() (err error) {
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
	return s.Shard.CheckPorts(len(s.GUIDs.GUIDs))
}
