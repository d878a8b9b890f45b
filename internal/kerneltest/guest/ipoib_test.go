package guest

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/internal/kerneltest/channel"
	"ibstress/internal/kerneltest/recording"
	"ibstress/internal/lab"
	"ibstress/mad"
)

const twoPartitions = "Default=0x7fff, ipoib : ALL=full ;\nblue=0x0042, ipoib : ALL=full ;\n"

// ip runs iproute2's commands. The shell would take busybox's, which knows no IPoIB.
func ip(t *testing.T, commands string) {
	t.Helper()
	batch := exec.Command("ip", "-batch", "-")
	batch.Stdin = strings.NewReader(commands)
	if out, err := batch.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", commands, err, out)
	}
}

// stage is a host with ib0 and a child interface, whose requests to the SA are recorded.
type stage struct {
	*adapter
	socket int
	peers  []unix.SockaddrInet4
	// traffic has the goroutines that send to the peers, until the scene's end.
	traffic sync.WaitGroup
	end     time.Time

	mu       sync.Mutex // guards the rest
	began    time.Time
	sa       recording.Cue
	recorder recording.Recorder[uint64]
}

// newStage returns once the host has its groups and paths. It has fixed neighbours, as no ARP would be answered.
func newStage(t *testing.T) *stage {
	// After an event, IPoIB's join races with the SA client's new address for the SM. If it is first, it fails
	// unsent and waits 2 s. Without preemption the client's thread, which has had the event, always wins.
	const features = "/sys/kernel/debug/sched/features"
	check(t, os.WriteFile(features, []byte("NO_WAKEUP_PREEMPTION"), 0))
	t.Cleanup(func() { check(t, os.WriteFile(features, []byte("WAKEUP_PREEMPTION"), 0)) })

	s := &stage{adapter: plugIn(t, channel.Lab{Ports: recording.Ports, Partitions: twoPartitions})}
	s.use(t, cable{delay: recording.Delay, tap: s.tap})
	ip(t, fmt.Sprintf("link add link ib0 name child type ipoib pkey %#x\n", recording.ChildPKey))
	for subnet, name := range []string{"ib0", "child"} {
		// Without a router, the solicitations would go on for ever, at random times.
		check(t, os.WriteFile("/proc/sys/net/ipv6/conf/"+name+"/router_solicitations", []byte("0"), 0))
		commands := fmt.Sprintf("address add 10.0.%d.100/24 dev %s\nlink set %[2]s up\n", subnet, name)
		for i, guid := range s.guids {
			if gid := mad.MakeGID(mad.DefaultPrefix, guid); i != recording.Host {
				address := strings.ReplaceAll(fmt.Sprintf("00 00 00 02 % x", gid[:]), " ", ":")
				commands += fmt.Sprintf("neighbour add 10.0.%d.%d lladdr %s dev %s\n", subnet, i+1, address, name)
				s.peers = append(s.peers, unix.SockaddrInet4{Addr: [4]byte{10, 0, byte(subnet), byte(i + 1)}, Port: 9})
			}
		}
		ip(t, commands)
	}
	var err error
	s.socket, err = unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Close(s.socket)) })
	time.Sleep(4 * time.Second) // for IPv6 to try its address, and to report its groups
	s.sendToPeers()
	time.Sleep(5 * recording.Delay)
	return s
}

func (s *stage) tap(p *channel.Packet) (lost bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	request := mad.Message(p.MAD[:])
	s.recorder.Note(time.Since(s.began), binary.BigEndian.Uint64(request[8:]), request)
	if s.sa == recording.Busy {
		request.SetMethod(request.Method().Reply())
		request.SetStatus(mad.Busy)
	}
	return s.sa == recording.Shut
}

// play returns the recording of a script.
func (s *stage) play(script script) recording.Scene {
	s.mu.Lock()
	s.began, s.recorder = time.Now(), recording.Recorder[uint64]{}
	s.mu.Unlock()
	s.end = s.began.Add(script.length)
	script.play(s)
	s.until(script.length)
	s.cue(recording.End)
	s.traffic.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recorder.Name = script.name
	return s.recorder.Scene
}

func (s *stage) until(at time.Duration) { time.Sleep(time.Until(s.began.Add(at))) }

func (s *stage) cue(c recording.Cue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c == recording.Open || c == recording.Shut || c == recording.Busy {
		s.sa = c
	}
	s.recorder.Cues = append(s.recorder.Cues, recording.TimedCue{At: time.Since(s.began), Cue: c})
}

// cause has the lab do something, and the port raise the events that come of it, a while apart.
func (s *stage) cause(action string) {
	for i, e := range s.do(action) {
		if i > 0 {
			time.Sleep(100 * time.Millisecond)
		}
		s.cue(recording.Events[e.Kind])
		s.raise(e)
	}
}

func (s *stage) sendToPeers() {
	for i := range s.peers {
		_ = unix.Sendto(s.socket, []byte{0}, 0, &s.peers[i]) // an interface without a carrier may refuse it
	}
}

// stalledTraffic sends when TCP would, whose segments are lost from now on.
func (s *stage) stalledTraffic() {
	s.traffic.Go(func() {
		at := time.Now().Add(2 * time.Millisecond)
		for rto := 200 * time.Millisecond; at.Before(s.end); rto *= 2 {
			time.Sleep(time.Until(at))
			s.sendToPeers()
			at = at.Add(rto)
		}
	})
}

// steadyTraffic has a packet for each peer at all times, for a while.
func (s *stage) steadyTraffic(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		time.Sleep(2 * time.Millisecond)
		s.sendToPeers()
	}
}

// restartWith restarts the SM, whose SA is at first as a cue says.
func (s *stage) restartWith(sa recording.Cue) {
	s.cue(sa)
	s.cause(lab.Restart)
	s.stalledTraffic()
}

func (s *stage) openAt(at time.Duration) {
	s.until(at)
	s.cue(recording.Open)
}

// restartTwice has the second restart come at a time.
func (s *stage) restartTwice(at time.Duration) {
	s.restartWith(recording.Open)
	s.until(at)
	s.cause(lab.Restart)
	s.steadyTraffic(5 * recording.Delay)
}

type script struct {
	name   string
	length time.Duration
	play   func(s *stage)
}

// Each SA opens while no request is due, so that the kernel's coarse timers change no count.
var scripts = []script{
	{"a restart", 3 * time.Second, func(s *stage) { s.restartWith(recording.Open) }},
	{"an SA that stays shut for 30 s", 55 * time.Second, func(s *stage) {
		s.restartWith(recording.Shut)
		s.openAt(30 * time.Second)
	}},
	{"an SA that refuses for 5 s", 8 * time.Second, func(s *stage) {
		s.restartWith(recording.Busy)
		s.openAt(5 * time.Second)
	}},
	{"a relink", 3 * time.Second, func(s *stage) {
		s.cause(lab.Unlink)
		s.until(time.Second)
		s.cause(lab.Relink)
		s.steadyTraffic(5 * recording.Delay)
	}},
	{"a relink, and an SA that refuses from the broadcast join on", 10 * time.Second, func(s *stage) {
		s.cause(lab.Unlink)
		s.until(time.Second)
		s.cause(lab.Relink)
		time.Sleep(recording.Delay / 2)
		s.cue(recording.Busy)
		time.Sleep(recording.Delay / 2)
		s.stalledTraffic()
		s.openAt(6500 * time.Millisecond)
	}},
	{"a second restart during the broadcast join", 3 * time.Second, func(s *stage) {
		s.cue(recording.Race)
		s.restartTwice(recording.Delay / 2)
	}},
	{"a second restart during the other joins", 3 * time.Second, func(s *stage) { s.restartTwice(3 * recording.Delay / 2) }},
	{"a second restart while the SA is shut", 15 * time.Second, func(s *stage) {
		s.restartWith(recording.Shut)
		s.until(2 * time.Second)
		s.cause(lab.Restart)
		s.openAt(8 * time.Second)
	}},
}

// testIPoIB makes a recording, which the host keeps or holds against those that it has.
func testIPoIB(t *testing.T) {
	s := newStage(t)
	var scenes []recording.Scene
	for _, script := range scripts {
		scenes = append(scenes, s.play(script))
	}
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	check(t, err)
	s.call(channel.Call{Record: "# Debian's Linux " + string(release) + recording.Format(scenes...)})
}
