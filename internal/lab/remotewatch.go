package lab

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"sync"

	"ibstress/internal/fabric"
)

// A watch from inside a lab has a connection of its own, on which the owner sends batches in gob.
// For each byte that it gets, it marks a batch that has all events so far.
type eventBatch struct {
	Events []fabric.Event
	Marked bool
}

// streamEvents serves a watch until its connection ends. A slow reader never holds up the fabric.
func (l *Lab) streamEvents(conn net.Conn) {
	var mu sync.Mutex
	var waiting []fabric.Event
	news, marks := make(chan struct{}, 1), make(chan struct{})
	stop, _ := l.Watch(func(e fabric.Event) { // a lab's own never fails
		mu.Lock()
		defer mu.Unlock()
		waiting = append(waiting, e)
		select {
		case news <- struct{}{}:
		default:
		}
	})
	defer stop()
	go func() {
		defer close(marks)
		for {
			if _, err := conn.Read(make([]byte, 1)); err != nil {
				return
			}
			marks <- struct{}{}
		}
	}()
	out := gob.NewEncoder(conn)
	for batch := (eventBatch{Marked: true}); ; {
		mu.Lock()
		batch.Events, waiting = waiting, batch.Events[:0]
		mu.Unlock()
		_ = out.Encode(batch) // if the reader has gone, marks is closed
		select {
		case <-news:
			batch.Marked = false
		case _, batch.Marked = <-marks:
			if !batch.Marked {
				return
			}
		}
	}
}

// remoteWatch is the reading end.
type remoteWatch struct {
	conn net.Conn
	// marks gets a value for each marked batch, and is closed at the end.
	marks chan struct{}
}

// Watch is Lab.Watch.
func (r *Remote) Watch(notify func(fabric.Event)) (stop func(), err error) {
	conn, err := r.dial()
	if err != nil {
		return nil, err
	}
	question, _ := json.Marshal(request{Op: "watch"}) // without the newline of an Encoder, which would ask for a mark
	if _, err := conn.Write(question); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	w := &remoteWatch{conn: conn, marks: make(chan struct{}, 1)}
	go w.read(notify)
	if _, ok := <-w.marks; !ok {
		return nil, errors.Join(errors.New("the lab has ended, or is of another release of ibstress"), conn.Close())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watches = append(r.watches, w)
	return func() {
		conn.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.watches = slices.DeleteFunc(r.watches, func(other *remoteWatch) bool { return other == w })
		<-w.marks
	}, nil
}

func (w *remoteWatch) read(notify func(fabric.Event)) {
	defer close(w.marks)
	for in := gob.NewDecoder(w.conn); ; {
		var batch eventBatch
		if in.Decode(&batch) != nil {
			return
		}
		for _, e := range batch.Events {
			notify(e)
		}
		if batch.Marked {
			w.marks <- struct{}{}
		}
	}
}

// catchUp returns when every watch has had all events so far.
func (r *Remote) catchUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.watches {
		if _, err := w.conn.Write([]byte{0}); err == nil {
			<-w.marks
		}
	}
}
