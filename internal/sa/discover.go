package sa

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/mad"
	"ibstress/ring"
)

// tableTimeout covers the transfer of a large fabric's NodeRecords.
const tableTimeout = 10 * time.Second

// Discover asks the SA for the fabric's CA ports, and sorts them so that ranks
// agree. It returns all of them or an error. Without rmpp it scans the LIDs, up to knownLID at least.
func (c *Client) Discover(ctx context.Context, rmpp bool, knownLID uint16) (guids []uint64, err error) {
	if rmpp {
		guids, err = c.readNodeTable(ctx)
	} else {
		guids, err = c.scanLIDs(ctx, knownLID)
	}
	if err != nil {
		return nil, exit.Unavailable(fmt.Errorf("cannot list the fabric's ports: %w", err))
	}
	guids = slices.DeleteFunc(guids, func(guid uint64) bool { return guid == 0 })
	if len(guids) == 0 {
		return nil, exit.Unavailable(errors.New("the SA knows of no CA port"))
	}
	slices.Sort(guids)
	return slices.Compact(guids), nil
}

func (c *Client) askTable(ctx context.Context, q Question) (mad.Message, error) {
	reply, err := c.Ask(ctx, q)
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

func (c *Client) readNodeTable(ctx context.Context) ([]uint64, error) {
	q := Question{Phase: "discover", Op: "node-table", Timeout: tableTimeout}
	(&mad.Node{Type: mad.NodeCA}).Put(mad.Request(&q.Request, mad.GetTable, mad.AttrNode, mad.NodeByType, c.Key).Data())
	table, err := c.askTable(ctx, q)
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
func (c *Client) scanLIDs(ctx context.Context, top uint16) ([]uint64, error) {
	q := Question{Phase: "find-top-lid", Op: "switch-table"}
	mad.Request(&q.Request, mad.GetTable, mad.AttrSwitchInfo, 0, c.Key)
	switches, err := c.askTable(ctx, q)
	if err != nil {
		return nil, err
	}
	if switches.Records() > 0 && switches.RecordSize() >= mad.SwitchInfoSize {
		top = min(max(top, mad.LinearTopOf(switches.Record(0))), mad.MaxLID)
	}
	guids := make([]uint64, top)
	scan, err := c.Pass(ctx, "discover", &engine.Load{Ops: []string{"node"}, Tasks: int64(top), Timeout: askTimeout, Retries: askRetries, Workload: &Steps{
		OnFill: func(t *engine.Task, request *ring.MAD) {
			mad.PutLID(mad.Request(request, mad.Get, mad.AttrNode, mad.ByLID, c.Key).Data(), uint16(t.ID+1))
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

// SMGUID asks for the GUID of the SM's port, at its LID. It is 0 if the SA does not tell.
func (c *Client) SMGUID(ctx context.Context, lid uint16) (uint64, error) {
	q := Question{Phase: "find-sm", Op: "node", Size: mad.NodeSize}
	mad.PutLID(mad.Request(&q.Request, mad.Get, mad.AttrNode, mad.ByLID, c.Key).Data(), lid)
	reply, err := c.Ask(ctx, q)
	if reply == nil || reply.Status() != mad.OK {
		return 0, err
	}
	return mad.ParseNode(reply.Data()).PortGUID, err
}
