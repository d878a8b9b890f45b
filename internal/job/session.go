package job

import (
	"ibstress/internal/settings"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results"
)

// Session is a run as its jobs see it. Its parts are for the runner's goroutine.
type Session struct {
	Settings *settings.Run
	UI       *ui.UI
	// Target is nil if the plan has no SA load.
	Target *target.Target
	// OwnTarget says that it is a lab or a model that ends with this run.
	OwnTarget bool
	// Loads is those of all phases.
	Loads  []*Load
	Report *Report
	Ports  *PortList
	Groups *TemporaryGroups
	// SMChanges returns how often the SM has changed since the run began. A new one has lost all memberships, unless it loads them.
	SMChanges func() int
}

// NewSession returns the session of a run that will fill result. Its target is yet to be set.
func NewSession(set *settings.Run, u *ui.UI, result *results.Result) *Session {
	s := &Session{Settings: set, UI: u, Report: &Report{Result: result, ui: u, failed: map[uint64]bool{}, phases: map[string]bool{}}}
	s.Ports = &PortList{session: s, used: map[*Load]int{}}
	s.Groups = &TemporaryGroups{session: s, prefix: 0xff12<<48 | PrivateSignature<<32 | uint64(set.Shard.RunID())}
	return s
}
