package umadio

import (
	"cmp"
	"path/filepath"
	"strconv"
)

// SACap is MLNX_OFED's limit on SA requests in flight. The kernel queues further ones,
// so a load that goes past it measures that queue, and not the SA.
type SACap struct {
	// Requests is the limit for all programs on the port together, as up to 25.04.
	// OfAgent is that for each agent, as in later releases. 0 means that there is none.
	Requests, OfAgent int
	// Drops counts the requests for which the queue had no room, since the driver was loaded.
	Drops int64
	// File is where root sets the limit.
	File string
}

// SACap returns the port's limit as it is now.
func (p Port) SACap() SACap {
	dir := filepath.Join(p.dir, "../../mad_sa_cc", strconv.Itoa(p.Number))
	c := SACap{File: filepath.Join(dir, "max_outstanding")}
	limit, _ := readNumber(c.File)
	drops, _ := readNumber(dir, "drops")
	c.Drops = int64(drops)
	// The releases have the same files. Those with one queue for the port never let its time be 0, the later ones' default.
	if queueTime, ok := readNumber(dir, "time_sa_mad"); ok && queueTime == 0 {
		c.OfAgent = int(limit)
	} else {
		c.Requests = int(limit)
	}
	return c
}

func (c SACap) lanesPerAgent() int {
	return min(cmp.Or(c.OfAgent, mostLanesPerAgent), mostLanesPerAgent)
}

func (t *Transport) keepTo(c SACap) {
	t.saCap = c.Requests
	t.lanesPerAgent = c.lanesPerAgent()
	t.lanesPerFile = agentsPerFile * t.lanesPerAgent
	t.ShareCap(1)
}

// ShareCap keeps the transport to its part of the port's SACap, when n use the
// port side by side. A new transport takes it that it is alone.
func (t *Transport) ShareCap(n int) {
	if t.window = maxWindow; t.saCap > 0 {
		// One request is left for the probe that the engine sends after a timeout.
		t.window = min(t.window, max(t.saCap/max(n, 1)-1, 1))
	}
}
