package job

import (
	"errors"
	"reflect"
	"slices"

	"ibstress/hbl"
)

// Verbs is the devices of one kind of verbs load. They are opened before
// anything runs and stay open to the end, since closing a Gaudi resets it.
type Verbs struct {
	// Session is set while the plan runs.
	*hbl.Session
	Options hbl.Options
	Loads   []*VerbsLoad
	chosen  bool
}

// VerbsLoad is a load on open devices. The runner fills in its workers and CPUs.
type VerbsLoad struct {
	hbl.Config
	Devices *Verbs
}

// UseVerbs is for a load's Check: it asks the runner to open devices.
// Options that the user has not chosen give way to those of another load.
func UseVerbs(s *Session, o hbl.Options, chosen bool, config hbl.Config) error {
	p := s.Plan
	i := slices.IndexFunc(p.Verbs, func(v *Verbs) bool { return v.Options.Generic == o.Generic })
	if i < 0 {
		i = len(p.Verbs)
		p.Verbs = append(p.Verbs, &Verbs{Options: o})
	}
	v := p.Verbs[i]
	if chosen && !v.chosen {
		v.Options, v.chosen = o, true
	}
	if chosen && !reflect.DeepEqual(v.Options, o) {
		return errors.New("loads of one kind share their open devices, " +
			"so they must agree on devices, lib, accel, wqs, wqes and gid-index")
	}
	s.verbs = &VerbsLoad{Config: config, Devices: v}
	v.Loads = append(v.Loads, s.verbs)
	return config.Validate()
}

// VerbsOf returns what UseVerbs has arranged for a load.
func VerbsOf(s *Session) *VerbsLoad { return s.verbs }
