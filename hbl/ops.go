package hbl

import (
	"fmt"
	"slices"
	"strings"

	"ibstress/hbl/internal/driver"
)

// Op is a kind of cycle.
type Op uint8

// The operations. A device other than a Gaudi has only CQ, QP and Context.
const (
	CQ Op = iota
	CongestionCQ
	QP
	FIFO
	Encap
	Query
	// Context opens a verbs context, sets a Gaudi's port up, and closes it. On a
	// Gaudi, which has only one, it runs with no other operation or load.
	Context
	opCount
)

// step is one timed call of a cycle.
type step uint8

const (
	cqCreate step = iota
	cqQuery
	cqDestroy
	ccCreate
	ccQuery
	ccDestroy
	qpCreate
	qpInit
	qpQueryInfo
	qpRTR
	qpRTS
	qpQuery
	qpDestroy
	fifoCreate
	fifoDestroy
	encapCreate
	encapDestroy
	portQuery
	portQueryLimits
	deviceQuery
	deviceQueryCaps
	contextOpen
	portSetup
	contextClose
	stepCount
)

// stepNames are the names in results. Those that end in -lib never reach the kernel.
var stepNames = [stepCount]string{
	"cq-create", "cq-query-lib", "cq-destroy", "cc-cq-create", "cc-cq-query-lib", "cc-cq-destroy",
	"qp-create", "qp-init", "qp-query-lib", "qp-rtr", "qp-rts", "qp-query", "qp-destroy",
	"fifo-create", "fifo-destroy", "encap-create", "encap-destroy",
	"port-query", "port-query-dv", "device-query", "device-query-lib",
	"context-open", "port-setup", "context-close",
}

// opTable describes the operations. A cycle is the steps from first to last.
// Except in Query, the first creates an object and the last destroys one.
var opTable = [opCount]struct {
	name, noun  string
	first, last step
}{
	CQ:           {"cq", "CQ", cqCreate, cqDestroy},
	CongestionCQ: {"cc-cq", "congestion CQ", ccCreate, ccDestroy},
	QP:           {"qp", "QP", qpCreate, qpDestroy},
	FIFO:         {"fifo", "FIFO", fifoCreate, fifoDestroy},
	Encap:        {"encap", "encapsulation", encapCreate, encapDestroy},
	Query:        {"query", "", portQuery, deviceQueryCaps},
	Context:      {"context", "context", contextOpen, contextClose},
}

func (o Op) String() string { return opTable[o].name }

// key is the operation's part in the name of a finding.
func (o Op) key() string { return strings.ReplaceAll(o.String(), "-", "_") }

// single reports whether a port has room for only one such object.
func (o Op) single() bool { return o == CongestionCQ || o == Encap || o == Context }

// steps lists the calls of one cycle.
func (o Op) steps(generic bool, state QPState) []step {
	var steps []step
	for s := opTable[o].first; s <= opTable[o].last; s++ {
		switch {
		case generic && (s == cqQuery || s == qpQueryInfo || s == portSetup):
		case s == qpRTR && state < RTR, s == qpRTS && state < RTS:
		default:
			steps = append(steps, s)
		}
	}
	return steps
}

// AllOps returns the operations of a Gaudi, or those of any device, that can share a load: all but Context.
func AllOps(generic bool) []Op {
	if generic {
		return []Op{CQ, QP}
	}
	return []Op{CQ, CongestionCQ, QP, FIFO, Encap, Query}
}

// ParseOps reads a list such as "cq,qp", or "all".
func ParseOps(list string, generic bool) ([]Op, error) {
	all := AllOps(generic)
	known := append(AllOps(generic), Context)
	var names []string
	for _, op := range known {
		names = append(names, op.String())
	}
	var ops []Op
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if i := slices.Index(names, strings.ToLower(name)); i >= 0 {
			ops = append(ops, known[i])
		} else if strings.EqualFold(name, "all") {
			ops = append(ops, all...)
		} else {
			return nil, fmt.Errorf("no operation %q: choose from %s, or all", name, strings.Join(names, ", "))
		}
	}
	slices.Sort(ops)
	return slices.Compact(ops), nil
}

// QPState is how far a QP is taken before it is destroyed.
type QPState uint8

// The states, in the order that a QP passes through them.
const (
	Init QPState = iota
	RTR
	RTS
)

var stateNames = []string{"init", "rtr", "rts"}

func (s QPState) String() string { return stateNames[s] }

func (s QPState) inDriver() driver.QPState { return driver.Init + driver.QPState(s) }

// ParseQPState reads init, rtr or rts.
func ParseQPState(name string) (QPState, error) {
	if i := slices.Index(stateNames, strings.ToLower(name)); i >= 0 {
		return QPState(i), nil
	}
	return 0, fmt.Errorf("no QP state %q: choose init, rtr or rts", name)
}
