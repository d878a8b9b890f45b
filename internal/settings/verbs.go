package settings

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
	chosen  bool
	Loads   []*hbl.Config
}

// UseVerbs is for a job's Check. It asks the runner to open devices for a
// load, and then to fill in the load's workers and CPUs. Options that the user
// has not chosen give way to those of another load.
func (s *Run) UseVerbs(o hbl.Options, chosen bool, load *hbl.Config) (*Verbs, error) {
	i := slices.IndexFunc(s.Verbs, func(v *Verbs) bool { return v.Options.Generic == o.Generic })
	if i < 0 {
		i, s.Verbs = len(s.Verbs), append(s.Verbs, &Verbs{Options: o})
	}
	v := s.Verbs[i]
	if chosen && !v.chosen {
		v.Options, v.chosen = o, true
	}
	if chosen && !reflect.DeepEqual(v.Options, o) {
		return nil, errors.New("loads of one kind share their open devices, so they must agree on devices, lib, accel, wqs, wqes and gid-index")
	}
	v.Loads = append(v.Loads, load)
	return v, load.Validate()
}
