package lab_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
)

// quickPolls has a standby take over within a second. It may also do so unasked on a
// starved machine, which ten misses make as good as impossible.
var quickPolls = []lab.SMOption{"sminfo_polling_timeout=100", "polling_retry_number=9"}

// actor is what a lab and a process in it have in common.
type actor interface {
	Prepare(context.Context, lab.Action) error
	Do(context.Context, lab.Action) (lab.Takeover, error)
	Status() lab.Status
}

func attach(t *testing.T, l *lab.Lab) *lab.Remote {
	t.Helper()
	t.Setenv("IBSTRESS_LAB", folder(l))
	t.Setenv("IBSIM_SOCKNAME", l.SockName())
	remote, ok := lab.Attach()
	if !ok {
		t.Fatal("cannot attach")
	}
	return remote
}

func names(events []lab.Event) (all []string) {
	for _, e := range events {
		all = append(all, e.Name+" "+e.Node)
	}
	return all
}

// replace changes the master, and holds the outcome against what sminfo says.
func replace(t *testing.T, l *lab.Lab, by actor, kind string, from, to int) {
	t.Helper()
	a, before := lab.Action{Kind: kind}, by.Status()
	must(t, by.Prepare(t.Context(), a))
	told := map[uint64]bool{}
	stop, err := l.Watch(func(e fabric.Event) {
		if e.Kind == fabric.Reregister {
			told[e.GUID] = true
		}
	})
	must(t, err)
	times, err := by.Do(t.Context(), a)
	must(t, err)
	if stop(); len(told) != len(l.GUIDs()) {
		t.Errorf("%s: told %#x", kind, slices.Collect(maps.Keys(told)))
	}
	if times.Down.IsZero() || !slices.IsSortedFunc([]time.Time{times.Master, times.FirstTold, times.LastTold, times.Up}, time.Time.Compare) {
		t.Errorf("%s: %+v", kind, times)
	}
	after := by.Status()
	events := after.Events[len(before.Events):]
	slices.SortStableFunc(events, func(a, b lab.Event) int { return a.Time.Compare(b.Time) })
	want := fmt.Sprintf("%s H%d, sm-master H%d, hosts-told H%[3]d, sa-up H%[3]d", kind, from, to)
	if got := strings.Join(names(events), ", "); got != want || after.Down || after.CPU <= before.CPU || after.PeakRSS < before.PeakRSS {
		t.Errorf("%s, want %s; status %+v after %+v", got, want, after, before)
	}
	if i := slices.IndexFunc(after.Complaints, func(c lab.Complaint) bool { return strings.Contains(c.Example, "SubnTrap") }); i >= 0 {
		t.Errorf("a standby waited for the answer to its trap: %v", after.Complaints[i])
	}
	if out, want := run(t, l, "sminfo"), fmt.Sprintf("guid %#x,", l.GUIDs()[to]); !strings.Contains(out, want) || !strings.Contains(out, "MASTER") {
		t.Fatalf("after a %s, sminfo printed %q, want %q", kind, out, want)
	}
	run(t, l, "saquery", "-g")
}

func TestEachCauseEndsInANewMaster(t *testing.T) {
	l := labtest.StartConfig(t, lab.Config{Ports: 8, SMOptions: quickPolls})
	remote := attach(t, l)
	replace(t, l, l, lab.Restart, 0, 0)
	replace(t, l, l, lab.Handover, 0, 2)
	replace(t, l, remote, lab.Handover, 2, 0)
	replace(t, l, remote, lab.Crash, 0, 2)
	replace(t, l, remote, lab.Restart, 2, 2)
}

func TestAnSMOnIbsimIsReplacedToo(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 4, Link: link.Ibsim, SMOptions: quickPolls})
	replace(t, l, l, lab.Restart, 0, 0)
	replace(t, l, l, lab.Crash, 0, 2)
	if err := l.Check(lab.Action{Kind: lab.Handover}); err == nil || !strings.Contains(err.Error(), "--lab-link direct") {
		t.Errorf("a handover: %v", err)
	}
}

func TestAnSMWithASilentLogIsProbed(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 4, SMOptions: []lab.SMOption{"log_flags=0", "sminfo_polling_timeout=200", "polling_retry_number=3"}})
	replace(t, l, l, lab.Restart, 0, 0)
	replace(t, l, l, lab.Crash, 0, 2)
}

func TestADefaultTakeoverSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 2)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := l.Do(ctx, lab.Action{Kind: lab.Crash})
		done <- err
	}()
	eventually(t, "the lab waits", func() bool { return l.Status().Waiting != "" })
	cancel()
	if err, s := <-done, l.Status(); !errors.Is(err, context.Canceled) || !s.Down ||
		!strings.Contains(s.Waiting, "50") || !strings.Contains(s.Waiting, "sminfo_polling_timeout") {
		t.Errorf("%v, with %+v", err, s)
	}
}

func TestAFreezeEndsWithItsCaller(t *testing.T) {
	l := labtest.Start(t, 2)
	remote := attach(t, l)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := remote.Do(ctx, lab.Action{Kind: lab.Freeze, Duration: time.Hour})
		done <- err
	}()
	eventually(t, "the SM is frozen", func() bool { return l.Status().Down })
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	run(t, l, "saquery", "-g")
}

func TestTheSMComesBackFromBehindItsOwnSwitch(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 4)
	must(t, l.Unlink("L0"))
	if !l.Status().CutOff {
		t.Error("the SM is not cut off")
	}
	eventually(t, "the SM has noticed", func() bool { // no trap can tell it
		_, err := l.Do(t.Context(), lab.Action{Kind: lab.Sweep})
		log, _ := os.ReadFile(filepath.Join(folder(l), "opensm.log"))
		return err == nil && strings.Contains(string(log), "SM port is down")
	})
	must(t, l.Relink("L0"))
	eventually(t, "the SA is open", func() bool { return !l.Status().Down })
	eventually(t, "the last port is back", func() bool { return saKnows(t, l, l.GUIDs()[3]) })
}

func TestActionsThatALabCannotDo(t *testing.T) {
	for want, a := range map[string]lab.Action{
		`no node named "L1"; it has the hosts H0, and the switches L0`: {Kind: lab.Unlink, Node: "L1"},
		"no port 65":          {Kind: lab.Unlink, Node: "0x200000", Port: 65},
		"needs a second host": {Kind: lab.Crash},
		"no such action":      {Kind: "melt"},
	} {
		err := lab.Config{Ports: 1}.CheckActions(lab.Action{Kind: lab.Restart}, a)
		if bad, ok := errors.AsType[*lab.ActionError](err); !ok || bad.Index != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", a, err)
		}
	}
}

func TestAStoppedSMStartsAgain(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, 4)
	if times, err := l.Do(t.Context(), lab.Action{Kind: lab.Stop}); err != nil || !times.Up.IsZero() || !l.Status().Down {
		t.Fatalf("%+v, %v", times, err)
	}
	if log, _ := os.ReadFile(filepath.Join(folder(l), "opensm.log")); !strings.Contains(string(log), "Exiting SM") {
		t.Errorf("OpenSM did not end cleanly:\n%s", log)
	}
	if times, err := l.Do(t.Context(), lab.Action{Kind: lab.StartSM}); err != nil || times.Up.IsZero() || l.Status().Down {
		t.Fatalf("%+v, %v", times, err)
	}
	run(t, l, "saquery", "-g")
}

func TestOneOfSeveralStandbysTakesOver(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 8, Standbys: 2, SMOptions: quickPolls})
	for _, guid := range l.GUIDs()[2:4] { // the master may know of a standby only after its next sweep
		if out := run(t, l, "sminfo", "-t", "60000", "-G", fmt.Sprintf("%#x", guid)); !strings.Contains(out, "SMINFO_STANDBY") {
			t.Errorf("no standby: %s", out)
		}
	}
	for _, kind := range []string{lab.Stop, lab.Failback} {
		a := lab.Action{Kind: kind}
		must(t, l.Prepare(t.Context(), a))
		if times, err := l.Do(t.Context(), a); err != nil || times.Up.IsZero() || times.FirstTold.Before(times.Down) {
			t.Fatalf("%s: %+v, %v", kind, times, err)
		}
	}
	if out := run(t, l, "sminfo"); !strings.Contains(out, "priority 3") {
		t.Errorf("the master is not the better SM: %s", out)
	}
	if i := slices.IndexFunc(l.Status().Complaints, func(c lab.Complaint) bool { return c.Code == "3113" || c.Code == "5411" }); i >= 0 {
		t.Errorf("a missed poll counts: %+v", l.Status().Complaints)
	}
}

func TestAMasterThatHangsIsTheResult(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 4, SMPLatency: 30 * time.Millisecond})
	ctx, cancel := context.WithCancel(t.Context())
	told := make(chan struct{})
	tell := sync.OnceFunc(func() {
		close(told)
		<-ctx.Done() // this holds up the fabric, so that the sweep cannot end before the freeze
	})
	stop, err := l.Watch(func(e fabric.Event) {
		if e.Kind == fabric.Reregister {
			tell()
		}
	})
	must(t, err)
	defer stop()
	go func() {
		<-told
		if err := l.FreezeSM(); err != nil {
			t.Error(err)
		}
		cancel()
	}()
	_, err = l.Do(ctx, lab.Action{Kind: lab.Restart})
	if stuck, ok := errors.AsType[*lab.StuckError](err); !ok || !strings.Contains(stuck.Reason, "on H0 hangs") {
		t.Errorf("%v", err)
	}
}

// A handler of SIGCONT is all that would make OpenSM sweep after a freeze, up to 10 s later.
func TestOpenSMDoesNotNoticeAThaw(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	labtest.Start(t, 4)
	var caught uint64
	for pid, name := range processesOf(tmp) {
		if name == "opensm" {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			must(t, err)
			_, line, _ := strings.Cut(string(status), "SigCgt:")
			_, err = fmt.Sscanf(line, "%x", &caught)
			must(t, err)
		}
	}
	if caught&(1<<(syscall.SIGCONT-1)) != 0 || caught&(1<<(syscall.SIGHUP-1)) == 0 {
		t.Errorf("it catches the signals %#x", caught)
	}
}
