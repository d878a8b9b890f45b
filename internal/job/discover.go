package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/mad"
	"ibstress/ring"
)

// tableTimeout covers the transfer of a large fabric's NodeRecords.
const tableTimeout = 10 * time.Second

// Discover asks the SA for the fabric's CA ports, and sorts them so that ranks
// agree. It returns all of them or an error.
func (s *Session) Discover(ctx context.Context, l *Load) ([]uint64, error) {
	discover := s.scanLIDs
	if s.Target.RMPP {
		discover = s.readNodeTable
	}
	guids, err := discover(ctx, l)
	if err != nil {
		return nil, Unavailable(fmt.Errorf("cannot list the fabric's ports: %w", err))
	}
	guids = slices.DeleteFunc(guids, func(guid uint64) bool { return guid == 0 })
	if len(guids) == 0 {
		return nil, Unavailable(errors.New("the SA knows of no CA port"))
	}
	slices.Sort(guids)
	return slices.Compact(guids), nil
}

func (s *Session) askTable(ctx context.Context, l *Load, q Question) (mad.Message, error) {
	reply, err := s.Ask(ctx, l, q)
	switch {
	case err != nil:
		return nil, err
	case reply == nil:
		return nil, errors.New("the SA does not answer")
	case reply.Status() != mad.OK:
		return nil, fmt.Errorf("the SA answers %v", reply.Status())
	}
	return reply, nil
}

func caGUID(record []byte) uint64 {
	if node := mad.ParseNode(record); node.Type == mad.NodeCA {
		return node.PortGUID
	}
	return 0
}

func (s *Session) readNodeTable(ctx context.Context, l *Load) ([]uint64, error) {
	q := Question{Phase: "discover", Op: "node-table", Timeout: tableTimeout}
	(&mad.Node{Type: mad.NodeCA}).Put(mad.Request(&q.Request, mad.GetTable, mad.AttrNode, mad.NodeByType, s.Settings.Key).Data())
	table, err := s.askTable(ctx, l, q)
	if err != nil {
		return nil, err
	}
	if table.Records() > 0 && table.RecordSize() < mad.NodeSize {
		return nil, fmt.Errorf("the SA's NodeRecords have %d bytes", table.RecordSize())
	}
	guids := make([]uint64, table.Records())
	for i := range guids {
		guids[i] = caGUID(table.Record(i))
	}
	return guids, nil
}

// scanLIDs is for a target that cuts tables short. It asks for the node at each
// LID up to the top of a switch's forwarding table.
func (s *Session) scanLIDs(ctx context.Context, l *Load) ([]uint64, error) {
	q := Question{Phase: "find-top-lid", Op: "switch-table"}
	mad.Request(&q.Request, mad.GetTable, mad.AttrSwitchInfo, 0, s.Settings.Key)
	switches, err := s.askTable(ctx, l, q)
	if err != nil {
		return nil, err
	}
	top := max(s.Target.Local.LID, s.Target.Local.SMLID)
	if switches.Records() > 0 && switches.RecordSize() >= mad.SwitchInfoSize {
		top = min(max(top, mad.LinearTopOf(switches.Record(0))), mad.MaxLID)
	}
	guids := make([]uint64, top)
	scan, err := s.Aside(ctx, l, "discover", &engine.Load{Ops: []string{"node"}, Tasks: int64(top), Timeout: askTimeout, Retries: askRetries, Workload: &Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) {
			mad.PutLID(mad.Request(request, mad.Get, mad.AttrNode, mad.ByLID, s.Settings.Key).Data(), uint16(t.ID+1))
		},
		OnJudge: func(t *engine.Task, reply []byte) engine.Verdict {
			switch {
			case mad.Status(t.Status) == mad.NoRecords:
				return engine.VerdictExpected
			case t.Status != 0:
				return engine.VerdictRefused
			case !mad.Holds(reply, mad.NodeSize):
				return engine.VerdictMalformed
			}
			guids[t.ID] = caGUID(mad.Message(reply).Data())
			return engine.VerdictSucceeded
		},
	}})
	if err == nil && scan.Ops[0].Failed > 0 {
		err = fmt.Errorf("the SA gave no record for %s", human.Plural(scan.Ops[0].Failed, "LID"))
	}
	return guids, err
}
