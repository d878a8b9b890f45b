package results

// upgrade gives a result that an earlier release saved the fields that it
// lacks. Only here does a load's kind decide anything.
func (r *Result) upgrade() error {
	for i := range r.Phases {
		for j := range r.Phases[i].Loads {
			switch l := &r.Phases[i].Loads[j]; l.Kind {
			case "hbl", "verbs":
				l.Unit = Calls
			case "failover":
				l.Storm = true
			}
		}
	}
	if r.UnloadedLatencyNS > 0 {
		return nil
	}
	findings := r.Findings // they stay as they were saved
	err := r.derive()
	r.Findings = findings
	return err
}
