package guest

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

// classPortInfo is a workload of plain Gets. It counts the process's allocations
// between two of its tasks, so that the set-up of the phase stays out.
type classPortInfo struct {
	from, to      int64
	before, after runtime.MemStats
}

func (w *classPortInfo) Start(t *engine.Task) bool {
	switch t.ID {
	case w.from:
		runtime.ReadMemStats(&w.before)
	case w.to:
		runtime.ReadMemStats(&w.after)
	}
	return true
}

func (*classPortInfo) Fill(_ *engine.Task, request *ring.MAD) {
	mad.Request(request, mad.Get, mad.AttrClassPortInfo, 0, 0)
}
func (*classPortInfo) Judge(*engine.Task, []byte) engine.Verdict { return engine.VerdictSucceeded }
func (*classPortInfo) Next(*engine.Task, engine.End) bool        { return false }

func TestEngineDoesNotAllocate(t *testing.T) {
	serve(t, 8, habits{})
	transport, err := umadio.NewTransport(port(t), loopback(port(t)))
	check(t, err)
	defer transport.Close()
	work := &classPortInfo{from: 1000, to: 2500}
	load := &engine.Load{
		Name: "get", Workload: work, Ops: []string{"get"}, Tasks: work.to + 1, Pace: engine.Pace{Rounds: 1},
		Timeout: time.Minute, Window: 300,
	}
	e, err := engine.New(engine.Config{Transports: []engine.Transport{transport}, Responder: mad.SA{}})
	check(t, err)
	_, err = e.Run(t.Context(), engine.Phase{Loads: []*engine.Load{load}})
	check(t, err)
	// The count includes the SA's, the runtime's, and the timeline's once in a while.
	allocations, mads := int64(work.after.Mallocs-work.before.Mallocs), work.to-work.from
	t.Logf("%d allocations in the process during %d MADs", allocations, mads)
	if allocations > mads/200 {
		t.Error("that is more than the work on a timer can explain")
	}
}

// callCounter counts, by the kernel's own trace point, the system calls of all
// threads of the programs that the test then starts. A filter is like "id == 20".
func callCounter(t *testing.T, filter string) (count func() int64) {
	text, err := os.ReadFile("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id")
	check(t, err)
	event, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	check(t, err)
	runtime.LockOSThread() // a child inherits the counters of the thread that forks
	fd, err := unix.PerfEventOpen(&unix.PerfEventAttr{
		Type: unix.PERF_TYPE_TRACEPOINT, Config: event, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})),
		Bits: unix.PerfBitDisabled | unix.PerfBitInherit | unix.PerfBitEnableOnExec,
	}, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	check(t, err)
	t.Cleanup(func() {
		runtime.UnlockOSThread()
		check(t, unix.Close(fd))
	})
	check(t, unix.IoctlSetString(fd, unix.PERF_EVENT_IOC_SET_FILTER, filter))
	return func() int64 {
		var count [8]byte
		if _, err := unix.Read(fd, count[:]); err != nil {
			t.Error(err)
		}
		return int64(binary.NativeEndian.Uint64(count[:]))
	}
}

// The SA reads the counters at two of its requests, both within the measured phase.
func TestSystemCallsAtSaturation(t *testing.T) {
	const from, to = 1500, 4500
	for _, c := range []struct {
		name  string
		work  time.Duration
		flags []string
	}{
		{"quick SA", 0, nil},
		{"slow SA", 50 * time.Microsecond, nil},
		{"four descriptors", 50 * time.Microsecond, []string{"--window", "480"}},
		{"fixed window", 50 * time.Microsecond, []string{"--window", "128"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			all := callCounter(t, "id >= 0")
			io := callCounter(t, fmt.Sprintf("id == %d || id == %d || id == %d", unix.SYS_WRITEV, unix.SYS_READV, unix.SYS_PPOLL))
			var calls, ioCalls atomic.Int64
			sa := serve(t, 512, habits{work: c.work, ignore: func(n int64, _ mad.Message) bool {
				if n == from || n == to {
					calls.Store(all() - calls.Load())
					ioCalls.Store(io() - ioCalls.Load())
				}
				return false
			}})
			load(t, "mcm-rereg", append(c.flags, "--force", "--rounds", "5")...).wantExit(t, 0)
			perMAD := float64(calls.Load()) / (to - from)
			t.Logf("%s: %.3f system calls per MAD, of which %.3f are writev, readv and ppoll; %.3f from exec to exit, over %d MADs",
				c.name, perMAD, float64(ioCalls.Load())/(to-from), float64(all())/float64(sa.requests.Load()), sa.requests.Load())
			if perMAD > 0.25 || ioCalls.Load() == 0 {
				t.Error("want at most 0.25")
			}
		})
	}
}
