// Package alloctest counts what the engine's workers allocate in their loop. The
// process's own count would include the allocations of the runtime and of a lab.
package alloctest

import (
	"runtime"
	"strings"
)

// Count is a number of allocations, of which the model SA has made InModel.
type Count struct{ All, InModel int64 }

// Start begins to count. No other test may run an engine until stop is called.
func Start() (stop func() Count) {
	rate := runtime.MemProfileRate
	runtime.MemProfileRate = 1
	before := ever()
	return func() Count {
		after := ever()
		runtime.MemProfileRate = rate
		return Count{after.All - before.All, after.InModel - before.InModel}
	}
}

func ever() (n Count) {
	runtime.GC() // it publishes the profile
	size, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, size+1000)
	size, _ = runtime.MemProfile(records, true)
	for _, r := range records[:size] {
		var inModel int64
		for frames, more := runtime.CallersFrames(r.Stack()), true; more; {
			var frame runtime.Frame
			switch frame, more = frames.Next(); {
			case frame.Function == "time.Sleep": // the timer of a virtual clock
				more = false
			case strings.HasPrefix(frame.Function, "ibstress/internal/model."):
				inModel = r.AllocObjects
			case strings.HasSuffix(frame.Function, "(*loop).run"):
				n.All, n.InModel = n.All+r.AllocObjects, n.InModel+inModel
			}
		}
	}
	return n
}
