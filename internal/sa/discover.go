package sa

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ibstress/internal/exit"
	"ibstress/mad"
)

// tableTimeout covers the transfer of a large fabric's NodeRecords.
const tableTimeout = 10 * time.Second

var (
	// ErrNodes means that the SA is there, and has not given all of its nodes.
	ErrNodes = errors.New("cannot list the fabric's nodes")
	// ErrUntrusted is the cause of ErrNodes when the SA drops just such requests.
	ErrUntrusted = errors.New("the SA answers ClassPortInfo and drops NodeRecord, as one with an enhanced trust model (sa_enhanced_trust_model) " +
		"does without its key: give that with --sm-key, or name the ports of a load with -F")
)

// Discover asks the SA for the fabric's CA ports, and returns the description of each by its GUID:
// all of them, or an error. Without rmpp it scans the LIDs, up to knownLID at least.
func (c *Client) Discover(ctx context.Context, rmpp bool, knownLID uint16) (map[uint64]string, error) {
	nodes, err := c.Nodes(ctx, rmpp, knownLID, 0)
	if err != nil {
		return nil, exit.Unavailable(err)
	}
	ports := map[uint64]string{}
	for _, record := range nodes {
		if n := mad.ParseNode(record); n.Type == mad.NodeCA {
			ports[n.PortGUID] = mad.NodeDescOf(record)
		}
	}
	if len(ports) == 0 {
		return nil, exit.Unavailable(errors.New("the SA knows of no CA port"))
	}
	return ports, nil
}

// Nodes returns all NodeRecords, or an error. Without rmpp it asks for each LID
// up to lastLID or, if that is 0, up to the top of a switch's forwarding table; and up to knownLID at least.
func (c *Client) Nodes(ctx context.Context, rmpp bool, knownLID, lastLID uint16) ([][]byte, error) {
	if err := c.checkTrust(ctx, knownLID); err != nil {
		return nil, err
	}
	if !rmpp {
		return c.scanLIDs(ctx, knownLID, lastLID)
	}
	table, err := c.one(ctx, Batch{Phase: "discover", Op: "node-table", Timeout: tableTimeout}, Get(mad.AttrNode, 0, nil).Table())
	if err != nil {
		return nil, err
	}
	nodes, err := table.Records(mad.NodeSize)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNodes, err)
	}
	return nodes, nil
}

// checkTrust asks for one node, whose silence shows far sooner than a table's.
func (c *Client) checkTrust(ctx context.Context, lid uint16) error {
	r, err := c.one(ctx, Batch{Phase: "probe-nodes", Op: "node"}, GetAt(mad.AttrNode, mad.ByLID, lid))
	if err != nil || r.Answered {
		return err
	}
	switch r, err = c.one(ctx, Batch{Phase: "probe-trust", Op: "classportinfo"}, Get(mad.AttrClassPortInfo, 0, nil)); {
	case err != nil:
		return err
	case r.Is(mad.OK):
		return fmt.Errorf("%w: %w", ErrNodes, ErrUntrusted)
	}
	return fmt.Errorf("%w: the SA does not answer", ErrNodes)
}

// AnySwitch returns the SwitchInfoRecord that comes first in their table, and so arrives even without RMPP.
// It is nil if the SA shows this port no switch.
func (c *Client) AnySwitch(ctx context.Context) ([]byte, error) {
	r, err := c.one(ctx, Batch{Phase: "find-top-lid", Op: "switch-table"}, Get(mad.AttrSwitchInfo, 0, nil).Table())
	record, _ := r.Record(mad.SwitchInfoSize)
	return record, err
}

func (c *Client) scanLIDs(ctx context.Context, knownLID, lastLID uint16) ([][]byte, error) {
	if lastLID == 0 {
		info, err := c.AnySwitch(ctx)
		if err != nil {
			return nil, err
		}
		if lastLID = mad.MaxLID; info != nil {
			lastLID = min(lastLID, mad.LinearTopOf(info))
		}
	}
	n := int(max(knownLID, lastLID))
	nodes, faults := make([][]byte, n), make([]error, n)
	err := c.Each(ctx, Batch{Phase: "discover", Op: "node", N: n, Patient: true},
		func(i int) Request { return GetAt(mad.AttrNode, mad.ByLID, uint16(i+1)) },
		func(i int, r Reply) {
			if faults[i] = nil; r.Is(mad.NoRecords) {
				return
			}
			// With an LMC, a port answers to further LIDs with the record of its first.
			var record []byte
			if record, faults[i] = r.Record(mad.NodeSize); record != nil && int(mad.LIDOf(record)) == i+1 {
				nodes[i] = slices.Clone(record)
			}
		})
	if i := slices.IndexFunc(faults, func(fault error) bool { return fault != nil }); err == nil && i >= 0 {
		err = fmt.Errorf("%w: the node at LID 0x%X: %w", ErrNodes, i+1, faults[i])
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(nodes, func(record []byte) bool { return record == nil }), nil
}

// SMGUID asks for the GUID of the SM's port, at its LID. It is 0 if the SA does not tell.
func (c *Client) SMGUID(ctx context.Context, lid uint16) (uint64, error) {
	r, err := c.one(ctx, Batch{Phase: "find-sm", Op: "node", Size: mad.NodeSize}, GetAt(mad.AttrNode, mad.ByLID, lid))
	if !r.Is(mad.OK) {
		return 0, err
	}
	return mad.ParseNode(r.Message.Data()).PortGUID, err
}
