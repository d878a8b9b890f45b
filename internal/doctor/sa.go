package doctor

import (
	"context"
	"fmt"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/workload"
	"ibstress/results"
	"ibstress/umadio"
)

var (
	answerCheck = Check{Name: "sa", Title: "SA answers", vital: true}
	proxyCheck  = Check{Name: "proxy", Title: "proxy requests"}
)

// visit is what was learnt from the SA. The runner calls examine only after its probe has had an answer.
type visit struct {
	answered   bool
	proxy, smp Check
	smpLatency time.Duration
}

func (v *visit) examine(ctx context.Context, s *job.Session) error {
	v.answered = true
	v.smp, v.smpLatency = checkSMPs(ctx, s)
	limited, err := s.CheckPartitions(ctx)
	var ports job.Ports
	if err == nil {
		ports, err = s.Ports(ctx)
	}
	if err != nil {
		v.proxy = proxyCheck.fail(err, "name a few ports with -F")
		return context.Cause(ctx)
	}
	switch joined, err := workload.TryProxy(ctx, s, ports.All); {
	case err != nil:
		v.proxy = proxyCheck.fail(err, "check --pkey, give the SA's key with --sm-key, or allow proxy requests in the SM's configuration; path and query need none")
	case joined == 0 && limited:
		v.proxy = proxyCheck.skip("a limited member can join only full members to a group, and none was among the ports tried")
	case joined == 0:
		v.proxy = proxyCheck.skip("not shown either way: no other port that the SM knows in this partition got a clear answer")
	default:
		v.proxy = proxyCheck.pass("joined " + human.GUID(joined) + " to a temporary group")
	}
	return context.Cause(ctx)
}

// checkSA opens the target as a load would, and goes through a load's first steps.
func (d *Doctor) checkSA(ctx context.Context, env runner.Env) (err error) {
	r := &d.report
	if env.Target == nil {
		if env.Target, err = d.Plan.OpenTarget(ctx, env.UI); err == nil {
			defer env.Target.Close()
		}
	}
	t, where := env.Target, ""
	if err == nil {
		r.describe(t)
		where = fmt.Sprintf("at LID %d", t.Local.SMLID)
		var result *results.Result
		if result, err = runner.Run(ctx, d.Plan, env); result != nil {
			r.Warnings = result.Warnings
			for _, f := range result.Findings {
				where += "; " + f.Text
			}
		}
	}
	if code := exit.Code(err); code == exit.CodeInterrupted || code == exit.CodeUsage {
		return err
	}
	if !d.sa.answered {
		r.add(answerCheck.fail(err, silenceRemedies[r.Target]))
		r.skip("needs an SA that answers", proxyCheck, smpCheck)
		return nil
	}
	r.add(answerCheck.pass(where))
	r.add(d.sa.proxy)
	r.add(d.sa.smp)
	r.SMPLatencyNS = int64(d.sa.smpLatency)
	return nil
}

var silenceRemedies = map[string]string{
	target.Umad:  "see that sminfo shows a master SM; check --sm-key, and that this port and the SM's are in the default partition",
	target.Ibsim: "start ibsim and an SM on it, and set IBSIM_SOCKNAME to its name; or run: ibstress lab -- ibstress doctor",
	target.Lab:   "see the cause; `ibstress lab -- true` tries the lab alone",
	target.Model: "leave out --sm-key, or give the model's key",
}

// describe notes what is real about an open target, and its port if sysfs does not have that.
func (r *Report) describe(t *target.Target) {
	r.TargetNote, r.Simulated = t.Note, t.Simulated
	if l := t.Local; t.Name != target.Umad {
		r.Ports = []Port{{
			Device: l.Name, Number: 1, State: umadio.PortActive.String(), LinkLayer: umadio.InfiniBand,
			LID: l.LID, SMLID: l.SMLID, GUID: human.GUID(l.GUID), Chosen: true,
		}}
	}
}
