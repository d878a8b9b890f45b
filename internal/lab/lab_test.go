package lab_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/need"
)

func run(t *testing.T, l *lab.Lab, name string, args ...string) string {
	t.Helper()
	out, err := labtest.Command(t, l, name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folder(l *lab.Lab) string { return filepath.Join(os.TempDir(), l.SockName()) }

// saKnows reports whether the SA has a NodeRecord for a port.
func saKnows(t *testing.T, l *lab.Lab, guid uint64) bool {
	t.Helper()
	// With -G, smpquery first asks the SA for a path to the port.
	out, _ := labtest.Command(t, l, "smpquery", "-G", "nodeinfo", fmt.Sprintf("%#x", guid)).CombinedOutput()
	return regexp.MustCompile(fmt.Sprintf(`PortGuid:\.+0x%016x`, guid)).Match(out)
}

func TestGeneratedLabsComeUp(t *testing.T) {
	for ports, host := range map[int]string{1: "H0", 2: "H1", 201: "H1"} {
		t.Run(fmt.Sprint(ports), func(t *testing.T) {
			t.Parallel()
			var stages []string
			l := labtest.StartConfig(t, lab.Config{Ports: ports, Progress: func(s string) { stages = append(stages, s) }})
			guids := l.GUIDs()
			last := uint64(0x0002c90300000001 + 16*(ports-1))
			if len(guids) != ports || guids[ports-1] != last || l.Host() != host || len(stages) != 3 {
				t.Errorf("%d GUIDs up to %#x, host %s, stages %q", len(guids), guids[len(guids)-1], l.Host(), stages)
			}
			if !saKnows(t, l, last) {
				t.Errorf("the SA does not know %#x", last)
			}
			if got := strings.Count(run(t, l, "ibhosts"), "Ca\t"); got != ports {
				t.Errorf("ibhosts lists %d CAs", got)
			}
			if !regexp.MustCompile(`^OpenSM \d+\.\d+\S*$`).MatchString(l.Version()) {
				t.Errorf("version %q", l.Version())
			}
			if cpu, rss, peak, err := l.Usage(); err != nil || cpu <= 0 || rss < 1<<20 || peak < rss {
				t.Errorf("usage %v, %d, %d, %v", cpu, rss, peak, err)
			}
		})
	}
}

func TestLoadedLabsKeepTheirPortGUIDs(t *testing.T) {
	for file, want := range map[string][]uint64{
		"ibnetdiscover.txt": {0x2c90300000071, 0x2c90300000061, 0x2c90300000051, 0x2c90300000041,
			0x2c90300000031, 0x2c90300000021, 0x2c90300000001, 0x2c90300000011},
		"mixed.txt": {0x2c90300a00002, 0xb8599f0300c00010, 0xb8599f0300c00011, 0x2c90300b00001, 0x2c90300b00009},
		"pair.txt":  {0x100001, 0x100003},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			l := labtest.StartConfig(t, lab.Config{Topology: filepath.Join("testdata", file)})
			if !slices.Equal(l.GUIDs(), want) {
				t.Fatalf("GUIDs %#x, want %#x", l.GUIDs(), want)
			}
			for _, guid := range want {
				if !saKnows(t, l, guid) {
					t.Errorf("the SA does not know %#x", guid)
				}
			}
		})
	}
}

func TestToolsOnIbsimWorkAndLeaveNothing(t *testing.T) {
	need.Program(t, "saquery")
	l := labtest.StartOnIbsim(t, 4)
	for _, args := range [][]string{
		{"saquery", "-g"}, {"ibsim-run", "saquery", "-g"}, {"sh", "-c", "saquery -g"}, {"sh", "-c", "ibsim-run saquery -g"},
	} {
		if out := run(t, l, args[0], args[1:]...); !strings.HasPrefix(out, "MCMemberRecord group dump:") {
			t.Errorf("%q printed:\n%s", args, out)
		}
	}

	server := labtest.Command(t, l, "ibping", "-S")
	must(t, server.Start())
	eventually(t, "ibping has made its folder", func() bool {
		made, _ := filepath.Glob(filepath.Join(server.Dir, "sys-*", "sys", "class", "infiniband_mad", "issm0", "port"))
		return len(made) == 1
	})
	must(t, server.Process.Kill())
	_ = server.Wait()
	must(t, os.WriteFile(filepath.Join(server.Dir, "sys-1"), nil, 0o600))
	must(t, l.Close())
	if left, _ := os.ReadDir(server.Dir); len(left) != 1 || left[0].Name() != "sys-1" {
		t.Errorf("the user's folder holds %v, want only the user's own sys-1", left)
	}
}

func TestCables(t *testing.T) {
	l := labtest.Start(t, 8)
	t.Setenv("IBSTRESS_LAB", "")
	if _, ok := lab.Attach(); ok {
		t.Error("attached outside a lab")
	}
	t.Setenv("IBSTRESS_LAB", folder(l))
	t.Setenv("IBSIM_SOCKNAME", l.SockName())
	console, ok := lab.Attach()
	if !ok {
		t.Fatal("cannot attach")
	}
	guid := l.GUIDs()[5]
	node, _ := console.NodeOf(guid)
	if _, ok := l.NodeOf(guid - 1); ok || node != "H5" {
		t.Errorf("NodeOf gives %q for the port, and %v for a node GUID", node, ok)
	}
	unlink := lab.Action{Kind: lab.Unlink, Node: node}
	_, err := console.Do(t.Context(), unlink)
	must(t, err)
	if saKnows(t, l, guid) {
		t.Error("the port answers without a cable")
	}
	must(t, l.Relink(node))
	eventually(t, "the port is back", func() bool { return saKnows(t, l, guid) })
	if err := l.Unlink("H5\"\nQuit"); err == nil {
		t.Error("unlinked a node that does not exist")
	}
	must(t, l.Close())
	if _, err := console.Do(t.Context(), unlink); err == nil {
		t.Error("unlinked in a closed lab")
	}
}

func TestFaults(t *testing.T) {
	t.Run(link.Direct, func(t *testing.T) { testFaults(t, labtest.Start(t, 4)) })
	t.Run(link.Ibsim, func(t *testing.T) { testFaults(t, labtest.StartOnIbsim(t, 4)) })
}

func testFaults(t *testing.T, l *lab.Lab) {
	must(t, l.FreezeSM())
	query := labtest.Command(t, l, "saquery", "-t", "30000", "-g")
	must(t, query.Start())
	answered := make(chan error, 1)
	go func() { answered <- query.Wait() }()
	select {
	case err := <-answered:
		t.Fatalf("saquery ended while OpenSM was frozen: %v", err)
	case <-time.After(300 * time.Millisecond):
	}
	must(t, l.ThawSM())
	must(t, <-answered)

	if err := l.StartSM(t.Context(), "H2"); err == nil {
		t.Error("started a second OpenSM")
	}
	// More restarts than ibsim has client slots.
	for i := range 11 {
		must(t, l.KillSM())
		if _, _, _, err := l.Usage(); err == nil {
			t.Error("a dead OpenSM has a usage")
		}
		host := i / 2 % 4
		must(t, l.StartSM(t.Context(), fmt.Sprint("H", host)))
		if out, want := run(t, l, "sminfo"), fmt.Sprintf("guid %#x,", l.GUIDs()[host]); !strings.Contains(out, want) {
			t.Fatalf("sminfo printed %q, want %q", out, want)
		}
	}
	run(t, l, "saquery", "-g")
	must(t, l.KillSM())
	for _, err := range []error{l.KillSM(), l.FreezeSM(), l.ThawSM(), l.StartSM(t.Context(), "L0")} {
		if err == nil {
			t.Error("no error without an OpenSM")
		}
	}
}

func TestOwnOpenSMAndArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Symlink(need.Program(t, "opensm"), "my-opensm"))
	must(t, os.WriteFile("parts.conf", []byte("Default=0x7fff,ipoib,mtu=3:ALL=full;\n"), 0o600))
	l := labtest.StartConfig(t, lab.Config{Ports: 2, OpenSM: "./my-opensm", OpenSMArgs: []string{"-P", "parts.conf"}})
	if out := run(t, l, "saquery", "-g"); !strings.Contains(out, "0x83") {
		t.Errorf("the broadcast group lacks the MTU of parts.conf:\n%s", out)
	}
}

func TestStartFailures(t *testing.T) {
	need.Program(t, "ibsim")
	need.Program(t, "opensm")
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	for _, c := range []struct {
		args []string
		bad  bool
		want string
	}{
		{[]string{"--no-such-flag"}, true, "unrecognized option '--no-such-flag'"},
		{[]string{"--guid", "0x1234"}, false, "0x1234"},
	} {
		_, err := lab.Start(t.Context(), lab.Config{Ports: 2, OpenSMArgs: c.args})
		if err == nil || errors.Is(err, lab.ErrBadConfig) != c.bad || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: %v", c.args, err)
		}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := lab.Start(ctx, lab.Config{Ports: 2, OpenSMArgs: []string{"--inactive"}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with an SA that never answers: %v", err)
	}
	checkNothingLeft(t, tmp)

	t.Setenv("PATH", tmp)
	if _, err := lab.Start(t.Context(), lab.Config{Ports: 2, Link: link.Ibsim}); err == nil || errors.Is(err, lab.ErrBadConfig) ||
		!strings.Contains(err.Error(), "apt install ibsim-utils") {
		t.Errorf("without ibsim: %v", err)
	}
}

func TestLogsStayShort(t *testing.T) {
	l := labtest.Start(t, 1)
	l.Settle(t.Context(), time.Minute)
	log, err := os.OpenFile(filepath.Join(folder(l), "opensm.log"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer log.Close()
	// Up to the limit in one long write, and then past it in a short one, as OpenSM's are.
	const refusal, limit = "ERR 1B25: a refusal\n", 16 << 20
	info, err := log.Stat()
	must(t, err)
	refusals := (limit - info.Size()) / int64(len(refusal))
	_, err = log.WriteString(strings.Repeat(refusal, int(refusals)))
	must(t, err)
	_, err = log.WriteString("the last line, which does not fit\n")
	must(t, err)
	eventually(t, "the log is cut down to its end", func() bool {
		text, _ := os.ReadFile(log.Name())
		return len(text) < 1<<20 && strings.Contains(string(text), "the last line")
	})
	if got := l.Status().Complaints; len(got) != 1 || got[0].Code != "1B25" || got[0].Count != refusals {
		t.Errorf("complaints %v", got)
	}
}
