package lab

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"ibstress/internal/topology"
)

// Files in a lab's folder, through which any process can use the console.
const (
	consoleIn  = "console"     // a FIFO: ibsim's standard input
	consoleOut = "console.out" // what ibsim says in return
	nodeTable  = "nodes"       // a line for each node: its name, then its CA port GUIDs, apart by tabs
)

// envLab names the variable that holds the lab's folder.
const envLab = "IBSTRESS_LAB"

const consoleTimeout = 10 * time.Second

// Console pulls and plugs a lab's cables. Any number of goroutines and
// processes may use it at once.
type Console struct {
	dir    string
	nodes  map[string]bool
	nodeOf map[uint64]string
}

// Attach returns the console of the lab that this process runs in, if any.
func Attach() (*Console, bool) {
	dir := os.Getenv(envLab)
	if dir == "" {
		return nil, false
	}
	c, err := openConsole(dir)
	return c, err == nil
}

func (f *fabric) nodeTable() []byte {
	var b []byte
	for _, n := range f.nodes {
		b = append(b, n.Name...)
		if n.Kind == topology.CA {
			for _, p := range n.Ports {
				b = fmt.Appendf(b, "\t0x%016x", p.GUID)
			}
		}
		b = append(b, '\n')
	}
	return b
}

func openConsole(dir string) (*Console, error) {
	table, err := os.ReadFile(filepath.Join(dir, nodeTable))
	if err != nil {
		return nil, err
	}
	c := &Console{dir: dir, nodes: map[string]bool{}, nodeOf: map[uint64]string{}}
	for line := range strings.Lines(string(table)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		c.nodes[fields[0]] = true
		for _, field := range fields[1:] {
			guid, err := strconv.ParseUint(field, 0, 64)
			if err != nil {
				return nil, err
			}
			c.nodeOf[guid] = fields[0]
		}
	}
	return c, nil
}

// NodeOf returns the name of the node that has a CA port.
func (c *Console) NodeOf(portGUID uint64) (string, bool) {
	node, ok := c.nodeOf[portGUID]
	return node, ok
}

// Unlink pulls all the cables of a node. When it returns they are out; OpenSM
// notices in the sweep that follows.
func (c *Console) Unlink(node string) error { return c.command("Unlink", node) }

// Relink plugs in again the cables that Unlink pulled.
func (c *Console) Relink(node string) error { return c.command("ReLink", node) }

func (c *Console) command(verb, node string) error {
	if !c.nodes[node] {
		return fmt.Errorf("the lab has no node named %q", node)
	}
	if err := c.run(verb + ` "` + node + `"`); err != nil {
		return fmt.Errorf("%s %s: %w", strings.ToLower(verb), node, err)
	}
	return nil
}

// run has ibsim carry out a line. ibsim echoes comments, so the echo of a
// comment sent behind the line shows that it is done.
func (c *Console) run(line string) error {
	in, err := os.OpenFile(filepath.Join(c.dir, consoleIn), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("ibsim is not running: %w", err)
	}
	defer in.Close()
	out, err := os.Open(filepath.Join(c.dir, consoleOut))
	if err != nil {
		return err
	}
	defer out.Close()
	if _, err := out.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	mark, deadline := "#"+rand.Text()[:12], time.Now().Add(consoleTimeout)
	_ = in.SetWriteDeadline(deadline)
	if _, err := in.WriteString(line + "\n" + mark + "\n"); err != nil {
		return err
	}
	var said bytes.Buffer
	for time.Now().Before(deadline) {
		if _, err := said.ReadFrom(out); err != nil {
			return err
		}
		if bytes.Contains(said.Bytes(), []byte(mark)) {
			return nil
		}
		time.Sleep(time.Millisecond)
	}
	return fmt.Errorf("ibsim did not answer within %v", consoleTimeout)
}
