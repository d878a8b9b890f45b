package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/link"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/results"
)

// CheckTables holds the switches' own tables against what the hosts need, and reports the LIDs that have changed
// since a time. While they lack something, it gives the SM time to end its work. It returns nil on ibsim.
func (l *Lab) CheckTables(ctx context.Context, groups []fabric.Group, since time.Time) (*results.TableChecks, error) {
	if l.direct == nil {
		return nil, nil
	}
	var checks results.TableChecks
	var lids []uint16
	end := time.Now().Add(openSMSweepInterval + l.sweepLimit())
	for wait := time.Second; ; wait = time.Until(end) {
		idle := l.idle(ctx, wait)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		idle = idle && !l.sweepIfUnseen()
		l.direct.Inspect(func(f *fabric.Fabric) { checks, lids = f.CheckTables(groups, since), f.HostLIDs() })
		checks.SMBusy = !idle && len(checks.NoRoute)+len(checks.MulticastGaps)+len(checks.CreditLoop) > 0
		if !checks.SMBusy || time.Now().After(end) {
			break
		}
	}
	if checks.CreditLoop == nil || !l.conf.spreadsLanes() {
		return &checks, nil
	}
	checks.CreditLoop = nil
	paths, err := l.serviceLevels(ctx, lids)
	if err != nil {
		checks.CreditLoopUnknown = err.Error()
		return &checks, context.Cause(ctx)
	}
	l.direct.Inspect(func(f *fabric.Fabric) { checks.CreditLoop = f.CreditLoop(paths) })
	return &checks, nil
}

// Aliases returns the GUIDs that each CA port holds, by its own, if any were set. It returns nil on ibsim.
func (l *Lab) Aliases() (all map[uint64][]uint64) {
	if l.direct != nil {
		l.direct.Inspect(func(f *fabric.Fabric) { all = f.Aliases() })
	}
	return all
}

// oneLaneEngines are the routing engines that give all paths the same service level.
var oneLaneEngines = []string{"", "minhop", "updn", "dnup", "ftree", "dor", "sssp", "file"}

// spreadsLanes reports whether paths may differ in their lanes.
func (c *smConf) spreadsLanes() bool {
	return !slices.Contains(oneLaneEngines, c.routing()) || c.effective.get("qos") == "TRUE"
}

// pathLimits are the options with which a path may have less than the MTU or the rate of its route.
var pathLimits = []string{"max_rate_enum", "use_original_extended_sa_rates_only", "enable_quirks"}

// maxPathHosts bounds the hosts for whose every pair the SA is asked.
const maxPathHosts = 1024

// serviceLevels asks the master for the paths from some LIDs. It asks on its own port, which sees all.
func (l *Lab) serviceLevels(ctx context.Context, lids []uint16) (paths []fabric.Path, err error) {
	if len(lids) > maxPathHosts {
		return nil, fmt.Errorf("ibstress asks the SA for those of %d hosts at most", maxPathHosts)
	}
	master, err := l.runningMaster()
	if err != nil {
		return nil, err
	}
	conn, err := link.Dial(link.Config{Dir: l.direct.dir, Host: master.host})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	client, err := sa.NewClient(conn, mad.GID{})
	if err != nil {
		return nil, err
	}
	client.Window = 2
	var unanswered error
	err = client.Each(ctx, sa.Batch{Op: "path", N: len(lids), Patient: true}, func(i int) sa.Request {
		return sa.GetLike(mad.AttrPath, mad.PathSLID|mad.PathNumbPath, &mad.Path{SLID: lids[i], NumbPath: 1}).Table()
	}, func(i int, reply sa.Reply) {
		records, err := reply.Records(mad.PathSize)
		if err != nil {
			unanswered = errors.New("the SA gave no paths from LID " + strconv.Itoa(int(lids[i])))
		}
		for _, record := range records {
			path := mad.ParsePath(record)
			paths = append(paths, fabric.Path{From: path.SLID, To: path.DLID, SL: path.SL})
		}
	})
	return paths, errors.Join(err, unanswered)
}
