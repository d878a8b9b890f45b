package osmtest

import (
	"context"
	"fmt"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/job"
)

// Timeout is that of OpenSM's osmtest.
const Timeout = time.Second

// NeedLab refuses a target that may be somebody's fabric, whatever --force says.
func NeedLab(s *job.Session, what string) error {
	if !s.Plan.Config.IsLab() && s.Plan.Target != job.Model {
		return fmt.Errorf("%s sends requests that may crash an SM, and so is for labs only: use --target lab", what)
	}
	return nil
}

// RunGate runs the flow Gate in a load's set-up. There is a report even with an error.
func RunGate(ctx context.Context, s *job.Session) (*Report, error) {
	const paths = 2000
	flags := Flags{Config: Config{Flow: Gate, Lease: 1, MulticastMode: 2}, paths: new(paths)}
	flags.complete(false)
	return runOn(ctx, s, flags.Config, 0)
}

// runOn runs a flow's checks on a session's target. They stay out of its result.
func runOn(ctx context.Context, s *job.Session, c Config, leastWindow int) (_ *Report, err error) {
	client := *s.Client
	client.Observe, client.Window = nil, max(client.Window, leastWindow)
	c.PKey, c.Cleanup = s.PKey(), s.Run.Cleanup
	s.Run.Provoked = true
	subnet := On(s.Run.Target, &client)
	if subnet.Limited, err = s.CheckPartitions(ctx); err != nil {
		return NewReport(c.Flow), err
	}
	report, err := Run(ctx, subnet, c)
	return report, exit.Unavailable(err) // short of an interrupt, only the loss of the SA or the device ends a flow
}
