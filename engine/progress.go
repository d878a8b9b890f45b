package engine

import "sync/atomic"

// Progress lets other goroutines watch a load. Workers add to it a few times
// a second. The zero value is ready for use.
type Progress struct {
	// Tasks counts finished tasks or cycles; the others count as the result does.
	Tasks, Succeeded, TimedOut, Failed atomic.Int64

	// Sampler, if it is set before the load's recorders are made, gets their samples.
	Sampler *Sampler

	finished atomic.Bool
}

// Finish marks the load as over, on all of its workers.
func (p *Progress) Finish() { p.finished.Store(true) }

// Finished reports whether the load is over.
func (p *Progress) Finished() bool { return p.finished.Load() }
