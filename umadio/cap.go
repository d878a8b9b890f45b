package umadio

import (
	"path/filepath"
	"strconv"
)

// SACap is MLNX_OFED's limit on the SA requests that all programs together have
// in flight on a port. The kernel queues further ones with their timeouts
// running, so a load that goes past it measures that queue, and not the SA.
type SACap struct {
	// Requests is the limit; 0 means that there is none.
	Requests int
	// Drops counts the requests for which the queue had no room, since the driver was loaded.
	Drops int64
	// File is where root sets the limit.
	File string
}

// SACap returns the port's limit as it is now.
func (p Port) SACap() SACap {
	dir := filepath.Join(p.dir, "../../mad_sa_cc", strconv.Itoa(p.Number))
	c := SACap{File: filepath.Join(dir, "max_outstanding")}
	requests, _ := readNumber(c.File)
	drops, _ := readNumber(dir, "drops")
	c.Requests, c.Drops = int(requests), int64(drops)
	return c
}

// ShareCap keeps the transport to its part of the port's SACap, when n use the
// port side by side. A new transport takes it that it is alone.
func (t *Transport) ShareCap(n int) {
	if t.window = maxWindow; t.saCap > 0 {
		// One request is left for the probe that the engine sends after a timeout.
		t.window = min(t.window, max(t.saCap/max(n, 1)-1, 1))
	}
}
