package runner

import (
	"fmt"

	"ibstress/internal/human"
	"ibstress/internal/target"
	"ibstress/mad"
	"ibstress/umadio"
)

// watchPort says what of a real port bears on the figures. The function that it returns ends the record.
func (r *runner) watchPort() (done func()) {
	t := r.Target
	if t.Name != target.Umad {
		return func() {}
	}
	if t.OtherFabrics != "" {
		r.Warn(t.OtherFabrics)
	}
	before := t.Port.SACap()
	if before.Requests == 0 {
		return func() {}
	}
	r.Find("sa_cap", float64(before.Requests), fmt.Sprintf(
		"the kernel lets all programs together have %s in flight on this port, and this run keeps within that; to raise it: echo 1024 | sudo tee %s",
		human.Plural(before.Requests, "SA request"), before.File))
	return func() {
		drops := max(t.Port.SACap().Drops-before.Drops, 0)
		r.Find("sa_cap_drops", float64(drops), "the kernel's queue behind that cap dropped "+human.Plural(drops, "request"))
		if drops > 0 {
			r.Warn("another program has filled this port's queue of SA requests in the kernel: latencies and timeouts may be that queue's, and not the SM's")
		}
	}
}

// noteGRH records the GRH in use, once a request has shown whether the port needs one.
func (r *runner) noteGRH() {
	t, why := r.Target, ""
	if port, ok := r.conns[0].(*umadio.Transport); ok && port.Route().GRH && t.GRH == (mad.GID{}) {
		t.GRH, why = port.Route().GID, ", as the port sends nothing without one"
	}
	if t.GRH != (mad.GID{}) {
		r.Find("grh", 1, fmt.Sprintf("requests carry a GRH to %v%s", t.GRH, why))
	}
}
