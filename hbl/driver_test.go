//go:build !noverbs

package hbl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/engine"
	"ibstress/hbl/internal/driver"
	"ibstress/hbl/internal/fake"
	"ibstress/internal/hblstub"
	"ibstress/results"
)

// These tests hold the loads against the rules of Gaudi2's driver.

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

func TestTheFakeReleasesQPsAtTheDriversRate(t *testing.T) {
	c, now := fake.Gaudi2(), time.Time{}
	c.Now = func() time.Time { return now }
	s := openFake(t, c, Options{Ports: []int{1}, WorkQueues: 1024})
	mustRun(t, s, Config{Ops: []Op{QP}, QPState: RTS, Pace: rounds(1023)})
	for _, want := range []uint32{1024, 768, 512, 256, 1} {
		var limits driver.PortLimits
		if s.library.Thread().QueryLimits(s.devices[0].context, 1, &limits); limits.QPCount != want {
			t.Errorf("%d QPs after %v, want %d", limits.QPCount, now.Sub(time.Time{}), want)
		}
		now = now.Add(5 * time.Second)
	}
}

func TestABacklogIsNoLeakAndNoLimit(t *testing.T) {
	stub := hblstub.Build(t, hblstub.Latest)
	t.Setenv("HBLSTUB_DRAIN", "20 2") // 63 QPs take 640 ms
	s := openStub(t, stub, Options{Ports: []int{1}, WorkQueues: 64, Patience: 200 * time.Millisecond})
	o := mustRun(t, s, Config{Ops: []Op{QP}, QPState: RTS, Fill: 100, Pace: rounds(2)})
	wantFinding(t, o.Findings, "limit_qp", 63)
	findings, err := s.Audit(t.Context())
	if wantFinding(t, findings, "leaked_qps", 0); err != nil {
		t.Error(err)
	}
}

func TestALongWaitIsShown(t *testing.T) {
	c, now, note := card(), time.Time{}, ""
	c.Now = func() time.Time { return now }
	s := openFake(t, c, Options{Patience: time.Hour, Note: func(text string) { note, now = text, now.Add(time.Hour) }})
	mustRun(t, s, Config{Ops: []Op{QP}, QPState: RTS, Pace: rounds(5)})
	findings, err := s.Audit(t.Context())
	wantText(t, note, "waiting for the driver to release destroyed QPs: 15 of 15 left")
	if err != nil || !slices.ContainsFunc(findings, func(f results.Finding) bool { return f.Name == "qp_release_ns" && f.Value >= 1e9 }) {
		t.Errorf("%v, %v", findings, err)
	}
}

func TestAFillAfterALeakFails(t *testing.T) {
	s := openFake(t, stoppedCard(), Options{Ports: []int{1}, WorkQueues: 8, Patience: time.Millisecond})
	o, _ := s.Run(t.Context(), Config{Ops: []Op{QP}, Fill: 100, Pace: rounds(2)})
	wantFinding(t, o.Findings, "limit_qp", 7)
	wantText(t, fmt.Sprint(o.Failures), "hbl_0 port 1 cannot be filled: the driver has not released 7 destroyed QPs")
}

func TestAPortThatGoesDownHidesNoLeak(t *testing.T) {
	s := openFake(t, stoppedCard(), Options{Patience: time.Millisecond})
	mustRun(t, s, Config{Pace: rounds(2)})
	s.library.(*fake.Host).ClosePort(1)
	findings, err := s.Audit(t.Context())
	wantFinding(t, findings, "leaked_qps", 4)
	wantFinding(t, findings, "unaudited_ports", 1)
	wantText(t, fmt.Sprint(err), "did not release 4 QPs")

	t.Setenv("HBLSTUB_DOWN", "1 40")
	s = openStub(t, hblstub.Build(t, hblstub.Latest), Options{})
	o, _ := s.Run(t.Context(), Config{Ops: []Op{CQ, QP, FIFO}, Live: 2, Pace: rounds(20)})
	for _, failure := range o.Failures {
		wantText(t, failure.Error(), "port 1: ENODEV")
	}
	if findings, err = s.Audit(t.Context()); err != nil || len(o.Failures) != 3 || opOf(t, o, "qp-destroy").Succeeded < 2*20 {
		t.Errorf("%v, failures %v", err, o.Failures)
	}
	wantFinding(t, findings, "leaked_qps", 0)
	wantFinding(t, findings, "unaudited_ports", 1)
}

func TestBusyAtRTROrRTSStartsOverFromINIT(t *testing.T) {
	for every, name := range map[int]string{6: "qp-rts", 7: "qp-rtr"} {
		c := card()
		c.BusyEvery, c.Drain = every, time.Millisecond
		o := mustRun(t, openFake(t, c, Options{}), Config{Ops: []Op{QP}, QPState: RTS, Live: 2, Pace: rounds(30)})
		if op := opOf(t, o, name); op.Succeeded != 90 || op.Requests.Busy == 0 {
			t.Errorf("%s: %+v", name, op.Requests)
		}
	}
	stub := hblstub.Build(t, hblstub.Latest)
	for _, name := range []string{"qp-rtr", "qp-rts"} {
		for _, generic := range []bool{false, true} {
			hblstub.Fail(t, name, unix.EBUSY, 2)
			s := openStub(t, stub, Options{Ports: []int{1}, Generic: generic})
			o := mustRun(t, s, Config{Ops: []Op{QP}, QPState: RTS, Pace: rounds(3)})
			// Only a Gaudi's QP has to be taken to INIT again.
			if again := opOf(t, o, "qp-init").Requests.Retried; (again == 1) == generic || opOf(t, o, name).Requests.Busy != 1 {
				t.Errorf("%s, generic %v: %d more moves to INIT", name, generic, again)
			}
			if !generic {
				wantFinding(t, o.Findings, "qp_resets", 1)
			}
			_ = s.Close()
		}
		hblstub.Fail(t, name, unix.EBUSY, 0)
		s := openStub(t, stub, Options{Ports: []int{1}, Patience: time.Millisecond})
		o, _ := s.Run(t.Context(), Config{Ops: []Op{QP}, QPState: RTS, Pace: rounds(3)})
		wantText(t, fmt.Sprint(o.Failures), name+" on hbl_0 port 1: EBUSY")
		findings, _ := s.Audit(t.Context())
		wantFinding(t, findings, "leaked_qps", 0)
		_ = s.Close()
	}
}

func TestMappingsAreCountedBeforehand(t *testing.T) {
	c := card()
	c.Drain, c.MaxMappings = 0, spareMappings+3*(3+2*100)
	s := openFake(t, c, Options{})
	wantFinding(t, mustRun(t, s, Config{Ops: []Op{QP}, QPState: RTS, Live: 99, Pace: rounds(1)}).Findings, "live_qp", 99)
	mustRun(t, s, Config{Ops: []Op{QP}, QPState: RTR, Live: 100, Pace: rounds(1)})
	wantText(t, fmt.Sprint(s.Accepts(Config{Ops: []Op{QP}, QPState: RTS, Live: 100})), "need 615 memory mappings, 2 for each QP in RTS, and vm.max_map_count leaves room for 609")

	// Two loads that fit alone do not fit side by side.
	half := Config{Ops: []Op{QP}, QPState: RTS, Live: 60, Pace: rounds(1)}
	first := half
	first.Begin = func() engine.Clock {
		_, err := s.Run(t.Context(), half)
		wantText(t, fmt.Sprint(err), "vm.max_map_count")
		return engine.Clock{Start: time.Now()}
	}
	mustRun(t, s, first)

	// On the stub the limit is the kernel's own.
	s = openStub(t, hblstub.Build(t, hblstub.Latest), Options{Devices: []string{"all"}, WorkQueues: 8192})
	if err := s.Accepts(Config{Ops: []Op{QP}, QPState: RTS, Live: 8000}); (err != nil) != (s.maxMappings < 6*2*8001+s.mappings+spareMappings+18) || s.mappings < 10 {
		t.Errorf("with %d of %d mappings in use: %v", s.mappings, s.maxMappings, err)
	}
}

func TestLiveCountsWhatWasMade(t *testing.T) {
	hblstub.Fail(t, "qp-rts", unix.ENOMEM, 14)
	s := openStub(t, hblstub.Build(t, hblstub.Latest), Options{})
	o, _ := s.Run(t.Context(), Config{Ops: []Op{QP}, QPState: RTS, Live: 10, Pace: rounds(1)})
	wantFinding(t, o.Findings, "live_qp", 3)
	wantText(t, o.Findings[0].Text, "kept 3 to 10 QPs alive on each port, not 10: no more could be made")
	wantText(t, fmt.Sprint(o.Failures), "vm.max_map_count")
}

func TestAPortHoldsOneQPFewerThanItSays(t *testing.T) {
	stub := hblstub.Build(t, hblstub.Latest)
	for queues, holds := range map[int]int{100: 99, 8192: 8191, 10000: 8191} {
		o := Options{Ports: []int{1}, WorkQueues: queues}
		for _, s := range []*Session{openFake(t, card(), o), openStub(t, stub, o)} {
			wantFinding(t, mustRun(t, s, Config{Ops: []Op{QP}, Fill: 9000, Pace: rounds(1)}).Findings, "limit_qp", float64(holds))
			findings := mustRun(t, s, Config{Ops: []Op{QP}, Live: 9000, Pace: rounds(2)}).Findings
			wantFinding(t, findings, "live_qp", float64(holds-1))
			wantText(t, strings.ReplaceAll(findings[0].Text, ",", ""), fmt.Sprint("a port holds ", holds))
			if len(s.Warnings()) != queues/10000 {
				t.Errorf("%d work queues: %q", queues, s.Warnings())
			}
			_ = s.Close()
		}
	}
}

func TestGIDIndexIsForExternalPorts(t *testing.T) {
	toRTS := Config{Ops: []Op{QP}, QPState: RTS, Pace: rounds(1)}
	mustRun(t, openFake(t, fake.Gaudi2(), Options{GIDIndex: 3}), toRTS)
	stub, log := hblstub.Build(t, hblstub.Latest), hblstub.Log(t)
	s := openStub(t, stub, Options{GIDIndex: 3})
	mustRun(t, s, toRTS)
	wantText(t, fmt.Sprint(s.Warnings()), "index 0, their only one, is used on 2 internal ports")
	wantText(t, fmt.Sprint(log()), "port=1 lid=0 global=1 gid=ffffffffffffffff:ffffffffffffffff index=0")
	wantText(t, fmt.Sprint(log()), "port=4 lid=0 global=1 gid=4:abc3 index=3")
	for index, want := range map[uint8]string{4: "hbl_0 port 4 has no GID there", 13: "the GIDs of hbl_0 port 4 end at index 12"} {
		_ = s.Close()
		s = openStub(t, stub, Options{GIDIndex: index})
		wantText(t, fmt.Sprint(s.Accepts(toRTS)), want)
		mustRun(t, s, Config{Pace: rounds(1)}) // INIT needs no address
	}
}

func TestWhatTheDriverPublishesInSysfs(t *testing.T) {
	stub, sysfs := hblstub.Build(t, hblstub.Latest), t.TempDir()
	t.Setenv("SYSFS_PATH", sysfs)
	t.Setenv("HBLSTUB_EMPTY_FIRMWARE", "1")
	for file, text := range map[string]string{"class/infiniband/hbl_1/fw_ver": "1.21.555\n", "module/habanalabs_cn/parameters/qp_drain_time": "30\n"} {
		path := filepath.Join(sysfs, file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	s := openStub(t, stub, Options{Devices: []string{"all"}})
	report := mustRun(t, s, Config{Check: true, Pace: rounds(1)}).Report
	wantText(t, report, "hbl_0    PCI 1da3:1020, firmware unknown,")
	wantText(t, report, `hbl_1    PCI 1da3:1020, firmware "1.21.555",`)
	if s.options.Patience != time.Minute {
		t.Errorf("it waits %v for a driver that drains for 30 s", s.options.Patience)
	}
}

func TestSizesReachTheLibrary(t *testing.T) {
	stub, log := hblstub.Build(t, hblstub.Latest), hblstub.Log(t)
	s := openStub(t, stub, Options{Ports: []int{1}, WorkQueues: 16, WorkQueueEntries: 32})
	mustRun(t, s, Config{QPState: RTS, Entries: 64, Pace: rounds(1)})
	mustRun(t, s, Config{QPState: RTS, SendRequests: 7, Pace: rounds(1)})
	for _, want := range []string{"wqs=16 wqes=32", "entries=64", "wr=32,1", "wr=7,1"} {
		wantText(t, fmt.Sprint(log()), want)
	}
	wantText(t, fmt.Sprint(s.Accepts(Config{QPState: RTS, SendRequests: 33})), "raise --wqes")
	wantText(t, fmt.Sprint(openStub(t, stub, Options{Generic: true}).Accepts(Config{SendRequests: 1025})), "takes at most 1,024")
	_, err := Open(t.Context(), Options{Simulated: true, WorkQueueEntries: 100})
	wantText(t, fmt.Sprint(err), "a power of two")
}

func TestContextCycle(t *testing.T) {
	contexts := Config{Ops: []Op{Context}, Pace: rounds(2), Workers: 8}
	s := openFake(t, stoppedCard(), Options{Devices: []string{"all"}, Patience: time.Millisecond})
	mustRun(t, s, Config{Pace: rounds(1)})
	if o := mustRun(t, s, contexts); o.Load.Workers != 2 || opOf(t, o, "port-setup").Succeeded != 12 || opOf(t, o, "context-close").Succeeded != 12 {
		t.Errorf("%d workers, %+v", o.Load.Workers, o.Load.Ops)
	}
	mustRun(t, s, Config{Pace: rounds(2)})
	findings, _ := s.Audit(t.Context())
	wantFinding(t, findings, "leaked_qps", 6+12) // closing a context hides no leak
	wantText(t, fmt.Sprint(s.Accepts(Config{Ops: []Op{CQ, Context}})), "no other operation")
	var once sync.Once
	mustRun(t, s, Config{Ops: []Op{CQ}, Pace: rounds(1), Begin: func() engine.Clock {
		once.Do(func() {
			_, err := s.Run(t.Context(), contexts)
			wantText(t, fmt.Sprint(err), "another load is running")
		})
		return engine.Clock{Start: time.Now()}
	}})

	stub, log := hblstub.Build(t, hblstub.Latest), hblstub.Log(t)
	hblstub.Fail(t, "port-setup", unix.EBUSY, 4) // which must not be repeated
	s = openStub(t, stub, Options{})
	o, err := s.Run(t.Context(), contexts)
	wantText(t, fmt.Sprint(o.Failures, err), "[port-setup on hbl_0 port 1: EBUSY (device or resource busy), with 1 context alive] <nil>")
	mustRun(t, s, Config{Pace: rounds(1)})
	if err := s.Close(); err != nil || strings.Count(fmt.Sprint(log()), "closed objects=0 accel=open") != 1+5+1 {
		t.Errorf("%v after %q", err, log())
	}
	mustRun(t, openStub(t, stub, Options{Generic: true}), Config{Ops: []Op{CQ, Context}, Pace: rounds(2)})
}
