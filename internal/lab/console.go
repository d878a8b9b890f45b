package lab

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"regexp"
	"syscall"
	"time"
)

// Files in a lab's folder, through which any process can use ibsim's console.
const (
	consoleIn  = "console"     // a FIFO: ibsim's standard input
	consoleOut = "console.out" // what ibsim says in return
)

const consoleTimeout = 10 * time.Second

// Unlink pulls all the cables of a node. When it returns they are out; OpenSM
// notices in the sweep that follows.
func (l *Lab) Unlink(node string) error {
	_, err := l.Do(l.life, Action{Kind: Unlink, Node: node}, nil)
	return err
}

// Relink plugs in again the cables that Unlink pulled.
func (l *Lab) Relink(node string) error {
	_, err := l.Do(l.life, Action{Kind: Relink, Node: node}, nil)
	return err
}

func (l *Lab) moveCables(a Action) error {
	verb := "Unlink"
	if a.Kind == Relink {
		verb = "ReLink"
	}
	l.record(a, a.Node)
	var master *opensm
	var masterAffected bool
	l.locked(func() {
		master = l.master
		masterWas, clientsWere := l.isCutOff(master.host), l.isCutOff(l.host)
		l.unlinked[a.Node] = a.Kind == Unlink
		masterIs, clientsAre := l.isCutOff(master.host), l.isCutOff(l.host)
		if masterAffected = masterIs != masterWas; (masterWas || clientsWere) && !masterIs && !clientsAre {
			l.reconnecting = time.Now().Add(l.patience)
		}
	})
	if _, err := l.command(verb + ` "` + a.Node + `"`); err != nil {
		return fmt.Errorf("%s %s: %w", a.Kind, a.Node, err)
	}
	if masterAffected {
		// No trap tells an SM of its own link. It would find out in a timed sweep, and the lab makes none.
		_ = master.Signal(syscall.SIGHUP) // if it has ended, the lab says so
	}
	return nil
}

// isCutOff reports whether a host, or its switch, is unlinked. The caller holds the lock.
func (l *Lab) isCutOff(host string) bool { return l.unlinked[host] || l.unlinked[l.switchOf[host]] }

// detach frees the slot of a client that has died.
func (l *Lab) detach(pid int) error {
	clients, err := l.command("Attached")
	if m := regexp.MustCompile(fmt.Sprintf(`Client (\d+): pid %d `, pid)).FindSubmatch(clients); m != nil {
		_, err = l.command("X " + string(m[1]))
	}
	return err
}

// command has ibsim carry out a line, and returns what it says. ibsim echoes
// comments, so the echo of a comment sent behind the line shows that it is done.
func (l *Lab) command(line string) ([]byte, error) {
	l.console.Lock()
	defer l.console.Unlock()
	in, err := os.OpenFile(l.box.path(consoleIn), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("ibsim is not running: %w", err)
	}
	defer in.Close()
	out, err := os.Open(l.box.path(consoleOut))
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
