package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"ibstress/internal/fabric"
	"ibstress/results"
)

// envLab names the variable that holds the lab's folder, and envSocket that of ibsim's socket.
const envLab, envSocket = "IBSTRESS_LAB", "IBSIM_SOCKNAME"

// controlSocket is where a lab's owner acts for the processes in the lab. The folder's
// mode keeps other users out. A connection carries one request and its reply, in JSON.
const controlSocket = "control"

type request struct {
	Op      string
	Actions []Action
	GUID    uint64
	Limit   time.Duration
	Groups  []fabric.Group
	Since   time.Time
	// Pid is the asking process, whose work is ibstress's own.
	Pid int
}

type reply struct {
	Status   Status               `json:",omitzero"`
	Takeover Takeover             `json:",omitzero"`
	Stages   []results.Stage      `json:",omitempty"`
	Tables   *results.TableChecks `json:",omitempty"`
	Aliases  map[uint64][]uint64  `json:",omitempty"`
	Stuck    bool                 `json:",omitempty"`
	Node     string               `json:",omitempty"`
	OK       bool                 `json:",omitempty"`
	Err      string               `json:",omitempty"`
	Index    int                  `json:",omitempty"`
}

// atControl calls f with a name for dir's control socket that is short enough, however long dir's is.
func atControl[T io.Closer](dir string, f func(network string, at *net.UnixAddr) (T, error)) (T, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return *new(T), err
	}
	defer folder.Close()
	return f("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), controlSocket)})
}

func (l *Lab) serveControl() error {
	listener, err := atControl(l.box.dir, net.ListenUnix)
	if err != nil {
		return fmt.Errorf("cannot make the lab's control socket: %w", err)
	}
	listener.SetUnlinkOnClose(false)
	context.AfterFunc(l.life, func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go l.serve(conn)
		}
	}()
	return nil
}

func (l *Lab) serve(conn net.Conn) {
	defer conn.Close()
	var q request
	if json.NewDecoder(conn).Decode(&q) != nil {
		return
	}
	if q.Op == "watch" {
		l.streamEvents(conn)
		return
	}
	// A client that goes away, even by kill -9, must not leave the SM frozen.
	ctx, cancel := context.WithCancel(l.life)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()
	if l.direct != nil {
		l.direct.own.addGuest(q.Pid)
	}
	var r reply
	var err error
	switch {
	case q.Op == "status":
		r.Status = l.Status()
		err = r.Status.Err
	case q.Op == "stages":
		r.Stages = l.Stages()
	case q.Op == "tables":
		r.Tables, err = l.CheckTables(ctx, q.Groups, q.Since)
	case q.Op == "aliases":
		r.Aliases = l.Aliases()
	case q.Op == "node":
		r.Node, r.OK = l.NodeOf(q.GUID)
	case q.Op == "settle":
		r.OK = l.Settle(ctx, q.Limit)
	case q.Op == "check":
		if bad, ok := errors.AsType[*ActionError](l.Check(q.Actions...)); ok {
			r.Index, err = bad.Index, bad
		}
	case q.Op == "prepare" && len(q.Actions) == 1:
		err = l.Prepare(ctx, q.Actions[0])
	case q.Op == "do" && len(q.Actions) == 1:
		r.Takeover, err = l.Do(ctx, q.Actions[0])
	default:
		err = fmt.Errorf("the ibstress that runs this lab cannot %q", q.Op)
	}
	if err != nil {
		r.Err = err.Error()
		_, r.Stuck = errors.AsType[*StuckError](err)
	}
	_ = json.NewEncoder(conn).Encode(r)
}

// Remote is the lab that this process runs in. Its methods are Lab's, and the lab's owner carries them out.
type Remote struct {
	dir     string
	mu      sync.Mutex
	watches []*remoteWatch
}

// Attach returns the lab that this process runs in, if any.
func Attach() (*Remote, bool) {
	r := &Remote{dir: enclosingDir()}
	if r.dir == "" {
		return nil, false
	}
	_, err := r.call(context.Background(), request{Op: "check"})
	return r, err == nil
}

func (r *Remote) dial() (*net.UnixConn, error) {
	conn, err := atControl(r.dir, func(network string, at *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix(network, nil, at)
	})
	if err != nil {
		return nil, fmt.Errorf("the lab has ended: %w", err)
	}
	return conn, nil
}

// call returns the reply. When ctx ends, the owner is told to stop, and still gives it.
func (r *Remote) call(ctx context.Context, q request) (reply, error) {
	conn, err := r.dial()
	if err != nil {
		return reply{}, err
	}
	defer conn.Close()
	q.Pid = os.Getpid()
	err = json.NewEncoder(conn).Encode(q)
	defer context.AfterFunc(ctx, func() {
		_ = conn.CloseWrite()
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	})()
	var answer reply
	if err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	switch {
	case answer.Stuck:
		return answer, &StuckError{answer.Err}
	case ctx.Err() != nil:
		return answer, context.Cause(ctx)
	case err != nil:
		return answer, fmt.Errorf("the lab has ended: %w", err)
	case answer.Err != "":
		return answer, errors.New(answer.Err)
	}
	return answer, nil
}

// GUIDs returns nil: a process in a lab finds the ports as on any fabric.
func (*Remote) GUIDs() []uint64 { return nil }

// Descriptions returns nil, as GUIDs does.
func (*Remote) Descriptions() map[uint64]string { return nil }

// NodeOf is Lab.NodeOf.
func (r *Remote) NodeOf(portGUID uint64) (string, bool) {
	answer, _ := r.call(context.Background(), request{Op: "node", GUID: portGUID})
	return answer.Node, answer.OK
}

// Check is Lab.Check.
func (r *Remote) Check(actions ...Action) error {
	if answer, err := r.call(context.Background(), request{Op: "check", Actions: actions}); err != nil {
		return &ActionError{answer.Index, err}
	}
	return nil
}

// Prepare is Lab.Prepare.
func (r *Remote) Prepare(ctx context.Context, a Action) error {
	_, err := r.call(ctx, request{Op: "prepare", Actions: []Action{a}})
	return err
}

// Do is Lab.Do.
func (r *Remote) Do(ctx context.Context, a Action) (Takeover, error) {
	answer, err := r.call(ctx, request{Op: "do", Actions: []Action{a}})
	return answer.Takeover, err
}

// Status is Lab.Status.
func (r *Remote) Status() Status {
	answer, err := r.call(context.Background(), request{Op: "status"})
	answer.Status.Err = err
	return answer.Status
}

// Stages is Lab.Stages.
func (r *Remote) Stages() []results.Stage {
	answer, _ := r.call(context.Background(), request{Op: "stages"})
	return answer.Stages
}

// CheckTables is Lab.CheckTables.
func (r *Remote) CheckTables(ctx context.Context, groups []fabric.Group, since time.Time) (*results.TableChecks, error) {
	answer, err := r.call(ctx, request{Op: "tables", Groups: groups, Since: since})
	return answer.Tables, err
}

// Settle is Lab.Settle.
func (r *Remote) Settle(ctx context.Context, limit time.Duration) bool {
	answer, _ := r.call(ctx, request{Op: "settle", Limit: limit})
	r.catchUp()
	return answer.OK
}

// Profile fails: only a lab's owner can profile its SMs.
func (*Remote) Profile() (*Profiler, error) {
	return nil, errors.New("only the run that starts a lab can profile it")
}

// Aliases is Lab.Aliases.
func (r *Remote) Aliases() map[uint64][]uint64 {
	answer, _ := r.call(context.Background(), request{Op: "aliases"})
	return answer.Aliases
}

// FindLeaks does nothing: the lab's owner ends its SMs.
func (*Remote) FindLeaks(context.Context) {}

// Close does nothing: the lab is its owner's.
func (*Remote) Close() error { return nil }
