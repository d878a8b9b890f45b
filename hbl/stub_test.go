//go:build !noverbs

package hbl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/internal/hblstub"
	"ibstress/internal/need"
)

func openStub(t *testing.T, stub hblstub.Stub, o Options) *Session {
	t.Helper()
	if o.Library, o.Accel = stub.Library, stub.Accel; o.Generic {
		o.Library = stub.Verbs
	}
	s, err := Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func wantLog(t *testing.T, s *Session, log func() []string, want string) {
	t.Helper()
	if err := s.Close(); err != nil {
		t.Error(err)
	}
	if got := strings.Join(log(), "\n"); got != strings.TrimSpace(want) {
		t.Errorf("the library saw:\n%s\nwant:%s", got, want)
	}
}

func TestEveryReleaseGetsTheSameArguments(t *testing.T) {
	for _, release := range []int{0, 16, 17, 18, 19, 20, 21} {
		t.Run(fmt.Sprint(release), func(t *testing.T) {
			log := hblstub.Log(t)
			s := openStub(t, hblstub.Build(t, hblstub.Variant{Release: release}), Options{Devices: []string{"hbl_1"}, Ports: []int{4}, GIDIndex: 2})
			o := mustRun(t, s, Config{Ops: AllOps(false), QPState: RTS, Check: true, Pace: rounds(1)})
			prefix := map[bool]string{true: "named ibv_*", false: "named hlibv_*"}[release == 0]
			for _, want := range []string{prefix, `PCI 1da3:1020, firmware "simulated", capabilities 0x1, 1 of 4 ports`, " 96: a3 1d 00 00 20 10"} {
				if !strings.Contains(o.Report, want) || strings.Count(o.Report, "ok on 1 port") != int(contextOpen) {
					t.Fatalf("the report lacks %q or a step:\n%s", want, o.Report)
				}
			}
			wantLog(t, s, log, `
open hbl_1 ports=0 node=accel1 read_write=1 cloexec=1
opened
port-setup port=4 wqs=128 wqes=256 memory=1 granularity=0 others=0 caps=1
cq-create port=4 type=0 entries=512 rest=0
cq-create port=4 type=0 entries=512 rest=0
cq-destroy port=4 serial=2
cc-cq-create port=4 type=1 entries=512 rest=0
cc-cq-destroy port=4 serial=3
qp-create type=2 one_cq=1 wr=128,1 sge=1,1
direct state=1 wq_type=1 granularity=0 priority=0 caps=0
qp-init mask=0x39 port=4 pkey=0 access=2
direct state=2 wq_type=1 granularity=0 priority=0 caps=0
qp-rtr mask=0x129181 mtu=3 to_self=1 reads=1 port=4 lid=0 global=1 gid=4:abc2 index=2 hops=255
direct state=3 wq_type=1 granularity=0 priority=1 caps=0
qp-rts mask=0x12e01 timeout=13 retries=7,7 reads=1
qp-destroy port=4 serial=4
fifo-create port=4 hint=0 type=0
fifo-destroy port=4 serial=5
encap-create port=4 type=2 udp=4789 header=32 ending=0
encap-destroy port=4 serial=6
cq-destroy port=4 serial=1
pd-dealloc port=0 serial=0
closed objects=0 accel=open`)
		})
	}
}

func TestGenericVerbs(t *testing.T) {
	stub, log := hblstub.Build(t, hblstub.Variant{}), hblstub.Log(t)
	s := openStub(t, stub, Options{Generic: true, Devices: []string{"mlx5_0"}, Ports: []int{2}})
	mustRun(t, s, Config{QPState: RTR, Entries: 100, Check: true, Pace: rounds(1)})
	wantLog(t, s, log, `
generic-open mlx5_0
opened
generic-cq-create entries=512 rest=0
generic-cq-create entries=100 rest=0
cq-destroy port=0 serial=2
qp-create type=2 one_cq=1 wr=128,1 sge=1,1
qp-init mask=0x39 port=2 pkey=0 access=2
qp-rtr mask=0x129181 mtu=3 to_self=1 reads=1 port=2 lid=77 global=0 gid=0:0 index=0 hops=0
qp-destroy port=0 serial=3
cq-destroy port=0 serial=1
pd-dealloc port=0 serial=0
closed objects=0 accel=none`)

	o := mustRun(t, openStub(t, stub, Options{Generic: true, Ports: []int{1}}), Config{Fill: 1000, Pace: rounds(1)})
	wantFinding(t, o.Findings, "limit_cq", 40)
	wantFinding(t, o.Findings, "limit_qp", 40)

	hblstub.Fail(t, "qp-init", unix.ERANGE, 1) // which this library returns negated
	o, _ = openStub(t, stub, Options{Generic: true}).Run(t.Context(), Config{Pace: rounds(1)})
	if len(o.Failures) != 1 || !errors.Is(o.Failures[0], unix.ERANGE) {
		t.Error(o.Failures)
	}
}

func TestGenericLayoutsMatchTheSystemHeader(t *testing.T) {
	if _, err := os.Stat("/usr/include/infiniband/verbs.h"); err != nil {
		need.Skip(t, "libibverbs-dev is not installed")
	}
	hblstub.Build(t, hblstub.Latest).Compile(t, "-DSYSTEM_VERBS", "-DRELEASE=0", "-fsyntax-only", "-x", "c", "c/layouts.h")
}

func TestLiveObjectsGoOldestFirst(t *testing.T) {
	log := hblstub.Log(t)
	s := openStub(t, hblstub.Build(t, hblstub.Latest), Options{Ports: []int{1}})
	o := mustRun(t, s, Config{Ops: []Op{FIFO}, Live: 2, Pace: rounds(2)})
	const create, destroy = "fifo-create port=1 hint=0 type=0", "fifo-destroy port=1 serial="
	want := []string{create, create, create, destroy + "1", create, destroy + "2", destroy + "3", destroy + "4"}
	if got := log()[3:]; !slices.Equal(got, want) || opOf(t, o, "fifo-create").Succeeded != 2 {
		t.Errorf("the library saw %q", got)
	}
}

func TestAnErrorAtEachStep(t *testing.T) {
	stub := hblstub.Build(t, hblstub.Latest)
	for _, op := range AllOps(false) {
		for _, st := range op.steps(false, RTS) {
			t.Run(stepNames[st], func(t *testing.T) {
				log := hblstub.Log(t)
				hblstub.Fail(t, stepNames[st], unix.EIO, 6) // well past the set-up
				s := openStub(t, stub, Options{Ports: []int{2}})
				o, err := s.Run(t.Context(), Config{Ops: AllOps(false), QPState: RTS, Live: 3, Pace: rounds(8)})
				if addsUp(t, o); err != nil || len(o.Failures) != 1 || opOf(t, o, stepNames[st]).Failed != 1 {
					t.Fatalf("%v, failures %v", err, o.Failures)
				}
				want := stepNames[st] + " on hbl_0 port 2: EIO (input/output error)"
				live := map[Op]int{CQ: 4, QP: 3, FIFO: 3}[op]
				if st != opTable[op].first {
					live++
				}
				if op != Query {
					want += fmt.Sprintf(", with %d %s", live, opTable[op].noun)
				}
				if got := o.Failures[0].Error(); !strings.HasPrefix(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
				// What could not be destroyed goes with the context: a QP takes its CQ and the PD along.
				left := map[step]int{cqDestroy: 1, ccDestroy: 1, qpDestroy: 3, fifoDestroy: 1, encapDestroy: 1}[st]
				if _, err := s.Audit(t.Context()); (err != nil) != (st == qpDestroy) {
					t.Errorf("audit: %v", err)
				}
				err = s.Close()
				if lines := log(); err != nil || lines[len(lines)-1] != fmt.Sprintf("closed objects=%d accel=open", left) {
					t.Errorf("%v, and the library ended with %q", err, lines[len(lines)-1])
				}
			})
		}
	}
}

func TestAFillThatMakesNothingFails(t *testing.T) {
	stub := hblstub.Build(t, hblstub.Latest)
	for st, op := range map[step]Op{cqCreate: CQ, qpInit: QP} {
		t.Run(stepNames[st], func(t *testing.T) {
			hblstub.Fail(t, stepNames[st], unix.ENOMEM, 0)
			s := openStub(t, stub, Options{Ports: []int{2}})
			o, err := s.Run(t.Context(), Config{Ops: []Op{op}, Fill: 10, Pace: rounds(1)})
			if err != nil || len(o.Failures) != 1 || len(o.Findings) != 0 || o.Unreached != 0 {
				t.Errorf("%v, failures %v, findings %v, %d ports unreached", err, o.Failures, o.Findings, o.Unreached)
			}
		})
	}
}

func openFiles(t *testing.T, under string) (n int) {
	t.Helper()
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, under) {
			n++
		}
	}
	return n
}

func TestAnErrorAtEachStepOfOpening(t *testing.T) {
	stub := hblstub.Build(t, hblstub.Latest)
	for _, name := range []string{"list", "open", "device-query", "device-query-lib", "port-query", "port-setup", "port-query-dv", "pd-alloc"} {
		t.Run(name, func(t *testing.T) {
			log := hblstub.Log(t)
			hblstub.Fail(t, name, unix.EIO, 1)
			_, err := Open(t.Context(), Options{Library: stub.Library, Accel: stub.Accel})
			if err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "EIO") {
				t.Errorf("got %v", err)
			}
			if lines := log(); slices.Contains(lines, "opened") != slices.Contains(lines, "closed objects=0 accel=open") || openFiles(t, stub.Accel) > 0 {
				t.Errorf("something stayed open after %q", lines)
			}
		})
	}
}

func TestOpenTellsTheCausesApart(t *testing.T) {
	stub := hblstub.Build(t, hblstub.Latest)
	stub.Compile(t, "-shared", "-fPIC", "-o", "older.so", "c/older.c")
	for _, c := range []struct {
		options Options
		env     string
		is      error
		text    string
	}{
		{Options{Library: stub.Dir + "/absent.so"}, "", ErrNoLibrary, "absent.so"},
		{Options{Library: stub.Dir + "/accel0"}, "", ErrNoLibrary, "accel0"},
		{Options{Library: stub.Verbs}, "", ErrNoLibrary, "has no function hbldv_open_device"},
		{Options{Library: stub.Dir + "/older.so"}, "", ErrNoLibrary, "older generation"},
		{Options{}, "HBLSTUB_NO_DEVICES=1", ErrNoDevice, "finds no Gaudi"},
		{Options{}, "HBLSTUB_FAIL=list 38 0", ErrNoDevice, "finds no Gaudi"},
		{Options{Devices: []string{"mlx5_0"}}, "", ErrNoDevice, "choose from hbl_0, hbl_1"},
		{Options{Accel: stub.Dir + "/absent"}, "", ErrNoDevice, "absent"},
		{Options{Ports: []int{3}}, "", ErrNoDevice, "hbl_0 port 3 is down"},
		{Options{Ports: []int{5}}, "", ErrNoDevice, "no port 5"},
		{Options{}, "HBLSTUB_FAIL=open 16 0", ErrBusy, "one process at a time"},
		{Options{}, "HBLSTUB_FAIL=open 13 0", ErrPermission, "read and write access"},
	} {
		t.Run(c.text, func(t *testing.T) {
			if name, value, ok := strings.Cut(c.env, "="); ok {
				t.Setenv(name, value)
			}
			t.Setenv("RDMA_CORE_LIB", stub.Dir)
			if c.options.Accel == "" {
				c.options.Accel = stub.Accel
			}
			if _, err := Open(t.Context(), c.options); !errors.Is(err, c.is) || !strings.Contains(err.Error(), c.text) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestMissingAbilitiesAreSkipped(t *testing.T) {
	t.Setenv("HBLSTUB_NO_CONGESTION", "1")
	s := openStub(t, hblstub.Build(t, hblstub.Variant{Release: 16, NoEncap: true}), Options{})
	o := mustRun(t, s, Config{Ops: AllOps(false), Pace: rounds(1)})
	wantFinding(t, o.Findings, "skipped_cc_cq", 1)
	wantFinding(t, o.Findings, "skipped_encap", 1)
	if len(o.Findings) != 2 || opOf(t, o, "fifo-create").Succeeded != 3 || opOf(t, o, "encap-create").Requests.Sent != 0 {
		t.Error(o.Findings)
	}
}

func TestCheckAndAuditCatchALyingDriver(t *testing.T) {
	t.Setenv("HBLSTUB_WRONG", "1")
	t.Setenv("HBLSTUB_LEAK", "1")
	s := openStub(t, hblstub.Build(t, hblstub.Latest), Options{Patience: time.Millisecond})
	o, _ := s.Run(t.Context(), Config{Check: true, Pace: rounds(1)})
	for _, want := range []string{"FAILED on 3 of 3 ports", "cq_size is 4096, less than 8192", "qp_state is 0x2, not 0x1"} {
		if !strings.Contains(o.Report, want) {
			t.Errorf("no %q in:\n%s", want, o.Report)
		}
	}
	if op := opOf(t, o, "qp-query"); op.Wrong != 3 || op.Failed != 3 || opOf(t, o, "cq-create").Wrong != 0 || len(o.Failures) != 6 {
		t.Errorf("%d wrong, failures %v", op.Wrong, o.Failures)
	}
	findings, err := s.Audit(t.Context())
	if wantFinding(t, findings, "leaked_qps", 3); err == nil {
		t.Error("the leak is no error")
	}
}

func TestEachThreadReadsItsOwnErrno(t *testing.T) {
	hblstub.Fail(t, "fifo-create", 0, 0)
	s := openStub(t, hblstub.Build(t, hblstub.Latest), Options{Devices: []string{"all"}})
	o, _ := s.Run(t.Context(), Config{Ops: []Op{FIFO}, Workers: 24, Pace: rounds(4)})
	for _, err := range o.Failures {
		if e, ok := errors.AsType[*CallError](err); !ok || !strings.HasSuffix(e.Where, fmt.Sprint("port ", int(e.Errno)-100)) {
			t.Error(err)
		}
	}
	if len(o.Failures) != 24 {
		t.Errorf("%d failures", len(o.Failures))
	}
}

func TestACycleAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes purego's pool forget")
	}
	stub := hblstub.Build(t, hblstub.Latest)
	for _, generic := range []bool{false, true} {
		for last, c := range map[string]Config{
			"qp-destroy":    {Ops: AllOps(generic), QPState: RTS, Live: 3},
			"cq-destroy":    {Ops: AllOps(generic), QPState: RTS, Live: 3, Pace: engine.Pace{QPS: 1e9}},
			"context-close": {Ops: []Op{Context}},
		} {
			s := openStub(t, stub, Options{Generic: generic})
			r := &run{session: s, Config: c}
			r.setDefaults(s)
			leave, err := s.admit(t.Context(), &r.Config)
			if err != nil {
				t.Fatal(err)
			}
			workers := r.plan()
			r.prepare(workers)
			w := workers[0]
			calls, unlock := s.thread()
			w.calls = calls
			w.begin(engine.Clock{Start: time.Now()}, 0, 1)
			runtime.GC()                               // a collection under way would empty purego's pool
			allocs := testing.AllocsPerRun(1, func() { // one run, so that nothing is rounded away
				for range 500 {
					w.round()
				}
			})
			unlock()
			o, err := r.collect(workers)
			err = errors.Join(err, leave(), s.Close())
			if done := opOf(t, o, last).Succeeded; allocs != 0 || done != 3000 || err != nil || len(o.Failures) > 0 {
				t.Errorf("generic %v, %s: %v allocations in %d rounds; %v, %v", generic, last, allocs, done/3, err, o.Failures)
			}
		}
	}
}
