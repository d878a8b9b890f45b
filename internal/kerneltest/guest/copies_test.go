package guest

import (
	"testing"
	"time"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/umadio"
)

// The kernel refuses a transaction id that is pending, so each copy must follow the expiry of the one before.
func TestCopiesOfARequest(t *testing.T) {
	const tasks = 40
	copies := map[string]int{}
	sa := serve(t, 8, habits{ignore: func(_ int64, request mad.Message) bool {
		tid := string(request[8:16])
		copies[tid]++
		return request.Method() == mad.Get && copies[tid] < 4
	}})
	transport, err := umadio.NewTransport(port(t), loopback(port(t)))
	check(t, err)
	defer transport.Close()
	e, err := engine.New(engine.Config{Transports: []engine.Transport{transport}, Responder: mad.SA{}})
	check(t, err)
	phase, err := e.Run(t.Context(), engine.Phase{Hurry: true, Loads: []*engine.Load{{
		Name: "get", Workload: &classPortInfo{from: -1, to: -1}, Ops: []string{"get"}, Tasks: tasks, Window: tasks, Pace: engine.Pace{Rounds: 1},
		Timeout: time.Minute, Policies: []engine.Policy{{Timeout: 100 * time.Millisecond, Copies: 11}},
	}}})
	check(t, err)
	sa.stop()
	fourfold := 0
	for _, n := range copies {
		if n == 4 {
			fourfold++
		}
	}
	op := phase.Loads[0].Ops[0]
	if q := op.Requests; fourfold != tasks || op.Succeeded != tasks || q.Sent != 4*tasks || q.TimedOut != 3*tasks || op.Latency.Min < 300e6 || op.Latency.Max > 400e6 {
		t.Errorf("%d ids came four times; %+v; from %d to %d ns", fourfold, q, op.Latency.Min, op.Latency.Max)
	}
}
