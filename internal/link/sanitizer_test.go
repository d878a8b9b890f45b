package link_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/need"
	"ibstress/mad"
	"ibstress/ring"
)

// sanitized returns what LD_PRELOAD needs for a library that ends its program at the first fault.
func sanitized(t *testing.T) string {
	gcc := need.Program(t, "gcc")
	runtime, err := exec.Command(gcc, "-print-file-name=libasan.so").Output()
	if err != nil || !filepath.IsAbs(string(runtime)) {
		need.Skip(t, "gcc has no libasan")
	}
	library := filepath.Join(t.TempDir(), "link.so")
	check(t, link.Build(t.Context(), library, gcc, "-Werror", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"))
	return strings.TrimSpace(string(runtime)) + ":" + library
}

const floodVariable = "IBSTRESS_TEST_FLOOD"

// The test's own program is also the client that gets stopped and killed.
func TestMain(m *testing.M) {
	dir := os.Getenv(floodVariable)
	if dir == "" {
		m.Run()
		return
	}
	conn, err := link.Dial(link.Config{Dir: dir})
	out, in := ring.NewOutbox(8), ring.NewInbox(8)
	for !out.Full() {
		*out.Add(ring.Envelope{}) = *allNodes
	}
	for parent := os.Getppid(); err == nil && os.Getppid() == parent; fmt.Print(".") {
		_, _ = conn.Send(out)
		_ = conn.Wait(time.Second)
		_, err = conn.Receive(in)
	}
	os.Exit(1)
}

func descriptors(pid int) int {
	open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return len(open)
}

func TestUnderSanitizers(t *testing.T) {
	labtest.Need(t)
	t.Setenv("ASAN_OPTIONS", "detect_leaks=0") // OpenSM is ended with requests in flight
	l, err := lab.Start(t.Context(), lab.Config{Ports: hosts, Link: link.Direct, LinkPreload: sanitized(t), SMOptions: inOrder})
	check(t, err)
	defer l.Close()
	defer func() {
		if t.Failed() {
			t.Log(l.Err())
		}
		for _, f := range l.Status().Faults {
			if !f.Harmless {
				t.Error(f)
			}
		}
	}()
	local := portOf(t, l, "H1")
	good := dial(t, local)
	good.served()
	pid, random := good.MasterPID(), rand.NewChaCha8([32]byte{})
	open := descriptors(pid)
	rubbish := func(n int) []byte {
		b := make([]byte, n)
		_, _ = random.Read(b)
		return b
	}
	// A bad client leaves the good one served, and nothing of its own behind.
	withstands := func(name string, misbehave func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			misbehave(t)
			dial(t, local).served()
		})
		eventually(t, name+": OpenSM lets go of it", func() bool { return l.Err() != nil || descriptors(pid) <= open && good.Unread() == 0 })
		good.served()
	}

	behavesAsTheKernel(t, l)

	withstands("a client that never reads", func(t *testing.T) {
		c := dial(t, local)
		c.send(allNodes, 0, 200)
		c.send(classPortInfo, 0, 5000)
	})

	withstands("a slow client", func(t *testing.T) {
		c := dial(t, local)
		c.in = ring.NewInbox(1)
		c.send(allNodes, 0, 100)
		c.receive(100, func(table mad.Message) {
			if good.served(); table.Records() != nodes {
				t.Errorf("a table of %d nodes", table.Records())
			}
		})
	})

	withstands("a client that is stopped, and killed", func(t *testing.T) {
		for range 3 {
			flood := exec.CommandContext(t.Context(), os.Args[0])
			flood.Env = append(os.Environ(), floodVariable+"="+local.Dir)
			turns, err := flood.StdoutPipe()
			check(t, err)
			check(t, flood.Start())
			_, err = turns.Read(make([]byte, 1))
			check(t, err)
			check(t, flood.Process.Signal(syscall.SIGSTOP))
			good.served()
			check(t, flood.Process.Signal(syscall.SIGCONT))
			check(t, flood.Process.Kill())
			_ = flood.Wait()
		}
	})

	connect := func(t *testing.T) *net.UnixConn {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: good.Socket()})
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	withstands("rubbish on the socket, or nothing", func(t *testing.T) {
		connect(t)
		for _, n := range []int{1, 320, 100_000} {
			_, _ = connect(t).Write(rubbish(n))
		}
	})

	withstands("memory that is no session", func(t *testing.T) {
		for _, m := range []struct{ size, seals, copies int }{{link.SessionSize, 0, 1}, {4096, unix.F_SEAL_SHRINK, 1}, {link.SessionSize, unix.F_SEAL_SHRINK, 3}} {
			fd, err := unix.MemfdCreate("rubbish", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
			check(t, err)
			defer unix.Close(fd)
			check(t, unix.Ftruncate(fd, int64(m.size)))
			_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, m.seals)
			check(t, err)
			conn := connect(t)
			_, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights([]int{fd, fd, fd}[:m.copies]...), nil)
			check(t, err)
			check(t, conn.SetReadDeadline(time.Now().Add(patience)))
			if _, err := conn.Read(make([]byte, 1)); os.IsTimeout(err) {
				t.Errorf("%+v was not turned away", m)
			}
		}
	})

	withstands("rubbish in the queues' counts", func(t *testing.T) {
		for i := range 40 {
			c := dial(t, local)
			c.served()
			c.send(allNodes, 0, 20)
			shared := c.Shared()
			at := []int{0, 128, 256, 16640, 16768}[i%5] // all; the requests' from read on, or their chunks; the replies' likewise
			copy(shared[at:], rubbish(len(shared)))
			good.served()
		}
	})

	withstands("rubbish for records", func(t *testing.T) {
		c := dial(t, local)
		c.WriteRaw(rubbish(1000 * ring.FrameSize))
		for i := range 3000 { // these get as far as OpenSM
			m := ring.MAD(rubbish(ring.MADSize))
			copy(m[:], classPortInfo[:3])
			message := mad.Message(m[:])
			message.SetMethod([]mad.Method{mad.Get, mad.GetTable, mad.Set, mad.Delete, mad.GetMulti, mad.Report.Reply()}[i%6])
			message.SetAttribute(mad.Attribute(m[16] % 0x40))
			if message.SetKey(0); message.Attribute() == mad.AttrSLToVL {
				continue // OpenSM itself does not check this record's port numbers, on any link
			}
			c.send(&m, uint16(i%2*i%nodes), 1)
		}
		c.send(classPortInfo, 0, 1)
		for last := false; !last; {
			c.receive(1, func(m mad.Message) { last = last || m.TID() == uint32(c.tid) })
		}
		c.WriteRaw(rubbish(77))
	})

	withstands("more clients than it takes", func(t *testing.T) {
		t.Run("all at once", func(t *testing.T) {
			var last *net.UnixConn
			for range 520 {
				last = connect(t)
			}
			check(t, last.SetReadDeadline(time.Now().Add(patience)))
			if _, err := last.Read(make([]byte, 1)); os.IsTimeout(err) {
				t.Error("the last was not turned away")
			}
			good.served()
		})
		eventually(t, "they are gone", func() bool { return descriptors(pid) <= open })
	})

	withstands("Debian's saquery", func(t *testing.T) {
		out, err := labtest.Command(t, l, "saquery", "NodeRecord").CombinedOutput()
		if n := bytes.Count(out, []byte("NodeRecord dump")); n != nodes || err != nil {
			t.Errorf("%d nodes: %v\n%.2000s", n, err, out)
		}
	})

	check(t, l.Err())
	good.send(classPortInfo, 0, 1000)
	check(t, syscall.Kill(pid, syscall.SIGTERM))
	select {
	case <-l.Done():
		if text := l.Err().Error(); !strings.Contains(text, "exit status 0") {
			t.Errorf("OpenSM did not end cleanly: %s", text)
		}
	case <-time.After(patience):
		t.Error("OpenSM does not end")
	}
}
