package lab

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"ibstress/internal/fabric"
	"ibstress/internal/topology"
	"ibstress/mad"
	"ibstress/umadio"
)

// ibsim is the independent reference for our own fabric: OpenSM runs on it with no code of ours.
type ibsim struct {
	box    *sandbox
	socket string
	run    string // the path of ibsim-run
	// console lets one command at a time work on it.
	console sync.Mutex
}

const (
	ibsimMTU      = 2048
	ibsimStandbys = 4
	// ibsimNodeName is what fits in its CONNECT message.
	ibsimNodeName  = 31
	consoleTimeout = 10 * time.Second
)

type ibsimPrograms struct{ simulator, run string }

func findIbsim() (ibsimPrograms, error) {
	simulator, err := findProgram("ibsim")
	run, runErr := findProgram("ibsim-run")
	if err != nil || runErr != nil {
		return ibsimPrograms{}, errors.New("--lab-link ibsim needs ibsim and ibsim-run; on Debian or Ubuntu run: " +
			"sudo apt install ibsim-utils libumad2sim0")
	}
	return ibsimPrograms{simulator, run}, nil
}

// checkForIbsim refuses the settings that only our own fabric has.
func (c Config) checkForIbsim() error {
	switch {
	case c.SMPLatency != 0:
		return errors.New("--smp-latency needs --lab-link direct: ibsim answers at once")
	case c.Standbys > ibsimStandbys:
		return fmt.Errorf("more than %d --standbys need --lab-link direct: ibsim has 10 client slots", ibsimStandbys)
	case c.PortMTU != 0 && c.PortMTU != ibsimMTU:
		return fmt.Errorf("--port-mtu %d needs --lab-link direct: ibsim's ports have %d", c.PortMTU, ibsimMTU)
	}
	return nil
}

// canHostOnIbsim reports whether ibsim can attach a program to n, which it does at port 1.
func canHostOnIbsim(n *topology.Node) bool { return n.IsHost() && n.Ports[0].Num == 1 }

// fitIbsim changes what ibsim cannot simulate, or refuses it.
func (s *subnet) fitIbsim() error {
	for _, n := range s.nodes {
		if len(n.Name) > ibsimNodeName || strings.ContainsAny(n.Name, "#@") {
			return s.errorAt(n.Line, "node name %.60q: ibsim takes at most %d bytes, and no # or @", n.Name, ibsimNodeName)
		}
	}
	s.fitLinks(topology.HDR, "ibsim")
	s.slowRouters()
	s.alignGUIDs()
	if err := s.checkGUIDs(); err != nil {
		return fmt.Errorf("%w, as ibsim gives each port its node's GUID plus the port number", err)
	}
	return nil
}

// slowRouters gives the links of routers the only width and speed that ibsim reads there.
func (s *subnet) slowRouters() {
	byName, slowed := topology.ByName(s.nodes), 0
	for _, n := range s.nodes {
		for i, p := range n.Ports {
			if n.Kind == topology.Router && p.Link != topology.DefaultLink {
				n.Ports[i].Link = topology.DefaultLink
				byName[p.Peer].Port(p.PeerPort).Link = topology.DefaultLink
				slowed++
			}
		}
	}
	if slowed > 0 {
		s.warn("the links of routers (%d) are %s on ibsim", slowed, topology.DefaultLink)
	}
}

// alignGUIDs fits ibsim's rule that a port's GUID is its node's plus the port
// number. It keeps port GUIDs, which users' lists name, by moving a CA's own GUID
// to suit its first port. If that makes two nodes alike, it moves only those it can.
func (s *subnet) alignGUIDs() {
	aligned := func(n *topology.Node) uint64 {
		if n.Kind != topology.CA || len(n.Ports) == 0 || n.Ports[0].GUID <= uint64(n.Ports[0].Num) {
			return n.GUID
		}
		return n.Ports[0].GUID - uint64(n.Ports[0].Num)
	}
	changed := 0
	before, after := map[uint64]bool{}, map[uint64]bool{}
	for _, n := range s.nodes {
		before[n.GUID], after[aligned(n)] = true, true
	}
	for _, n := range s.nodes {
		if guid := aligned(n); len(after) == len(s.nodes) || !before[guid] {
			n.GUID, before[guid] = guid, true
		}
		for i, p := range n.Ports {
			if guid := n.GUID + uint64(p.Num); n.Kind != topology.Switch && p.GUID != guid {
				n.Ports[i].GUID = guid
				if n.Kind == topology.CA {
					changed++
				}
			}
		}
	}
	if changed > 0 {
		s.warn("ibsim numbers a CA's ports in a row, which changes %d of the file's port GUIDs", changed)
	}
}

func (l *Lab) startIbsim(ctx context.Context, c Config, s *subnet) error {
	programs, err := findIbsim()
	if err != nil {
		return err
	}
	if err := s.fitIbsim(); err != nil {
		return fmt.Errorf("%w: %w", ErrBadConfig, err)
	}
	s.fitLinks(l.conf.fastest, "this OpenSM")
	if err := l.adopt(c, s, canHostOnIbsim); err != nil {
		return err
	}
	// Being a writer too, ibsim never reads an end of file, on which it would
	// spin. os.OpenFile would make the descriptor non-blocking.
	fd, err := syscall.Open(l.box.path(consoleIn), syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot open ibsim's console: %w", err)
	}
	console := os.NewFile(uintptr(fd), consoleIn)
	defer console.Close()
	size := s.size()
	cmd := exec.Command(programs.simulator,
		"-N", strconv.Itoa(size.nodes), "-S", strconv.Itoa(max(size.switches, 1)), "-P", strconv.Itoa(size.ports),
		"-L", strconv.Itoa(mad.MaxLID+1), "-M", strconv.Itoa(cmp.Or(c.MLIDs, fabric.MaxMLIDs)),
		"-I", // the GUIDs have been checked, and ibsim would search all nodes again for each
		"-s", "-f", consoleOut, netFile)
	cmd.Stdin, cmd.Env = console, environ(envSocket+"="+l.SockName())
	sim, err := l.box.start("ibsim", cmd, nil)
	if err != nil {
		return err
	}
	l.network = &ibsim{box: l.box, socket: l.SockName(), run: programs.run}
	l.locked(func() { l.sim = sim })
	go l.watch(sim, func() bool { return false })
	return l.await(ctx, sim, func() (bool, error) { return simListens(l.SockName()), nil })
}

// simListens reports whether ibsim has bound its control socket, whose name ends in a NUL.
func simListens(sock string) bool {
	conn, err := net.Dial("unixgram", "@"+sock+":ctl\x00")
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func (s *ibsim) launcher() (env, words []string) { return nil, []string{s.run} }

func (s *ibsim) moveCables(a Action) error {
	line := `Unlink "` + a.Node + `"`
	if a.Kind == Relink {
		line = `ReLink "` + a.Node + `"`
	}
	if a.Port != 0 {
		line += fmt.Sprintf("[%d]", a.Port)
	}
	_, err := s.command(line)
	return err
}

// forget frees a dead client's slot, to which ibsim would go on handing the MADs for its port.
// If ibsim has gone too, the lab says so.
func (s *ibsim) forget(pid int) {
	clients, _ := s.command("Attached")
	if m := regexp.MustCompile(fmt.Sprintf(`Client (\d+): pid %d `, pid)).FindSubmatch(clients); m != nil {
		_, _ = s.command("X " + string(m[1]))
	}
}

func (s *ibsim) isSAOpen(ctx context.Context, host string) (bool, error) {
	sim, err := umadio.DialSim(umadio.SimConfig{Socket: s.socket, Host: host})
	if err != nil {
		return false, err
	}
	defer sim.Close()
	if port := sim.Port(); !port.Active || port.SMLID != port.LID {
		return false, nil
	}
	return answers(ctx, sim)
}

// close has nothing to do: ibsim is one of the lab's processes.
func (*ibsim) close() {}

// command has ibsim carry out a line, and returns what it says. ibsim echoes
// comments, so the echo of a comment sent behind the line shows that it is done.
func (s *ibsim) command(line string) ([]byte, error) {
	s.console.Lock()
	defer s.console.Unlock()
	in, err := os.OpenFile(s.box.path(consoleIn), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("ibsim is not running: %w", err)
	}
	defer in.Close()
	out, err := os.Open(s.box.path(consoleOut))
	if err != nil {
		return nil, err
	}
	defer out.Close()
	if _, err := out.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	mark, deadline := "#"+rand.Text()[:12], time.Now().Add(consoleTimeout)
	_ = in.SetWriteDeadline(deadline)
	if _, err := in.WriteString(line + "\n" + mark + "\n"); err != nil {
		return nil, err
	}
	var said bytes.Buffer
	for time.Now().Before(deadline) {
		if _, err := said.ReadFrom(out); err != nil {
			return nil, err
		}
		if bytes.Contains(said.Bytes(), []byte(mark)) {
			return said.Bytes(), nil
		}
		time.Sleep(time.Millisecond)
	}
	return nil, fmt.Errorf("ibsim did not answer within %v", consoleTimeout)
}
