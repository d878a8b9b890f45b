// Package ui is where a run speaks to its user: notes, warnings and progress bars.
package ui

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"ibstress/engine"
	"ibstress/internal/human"
)

// UI is where a run speaks to its user.
type UI struct {
	Stdout, Stderr io.Writer

	warned sync.Map
	// writing keeps the notes of several goroutines apart.
	writing sync.Mutex
}

// hideBars takes away the latest progress bars, which would draw over a note. A process has one terminal.
var hideBars atomic.Pointer[func()]

// Note prints a line on standard error.
func (u *UI) Note(text string) {
	if hide := hideBars.Load(); hide != nil {
		(*hide)()
	}
	u.writing.Lock()
	defer u.writing.Unlock()
	fmt.Fprintln(u.Stderr, "ibstress: "+text)
}

// Warn prints a warning, once however many runs raise it.
func (u *UI) Warn(text string) {
	if _, again := u.warned.LoadOrStore(text, true); !again {
		u.Note("warning: " + text)
	}
}

// Gauge is what a progress bar shows of a load.
type Gauge struct {
	Name     string
	Progress *engine.Progress
	// The load ends after so many tasks or so much time; 0 is no limit.
	Tasks    float64
	Duration time.Duration
	// Latency may be nil.
	Latency *Text
}

// Text is words that one goroutine sets and another shows.
type Text = atomic.Pointer[string]

// Terminal reports whether standard error is one.
func (u *UI) Terminal() bool {
	f, ok := u.Stderr.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

const (
	barSteps = 1000
	// barAfter keeps bars from flickering up for a phase that is over at once.
	barAfter = 200 * time.Millisecond
	barEvery = 100 * time.Millisecond
)

// Watch draws progress bars, if standard error is a terminal, from when begun
// is closed until the returned function is called.
func (u *UI) Watch(gauges []Gauge, begun <-chan struct{}) (stop func()) {
	if !u.Terminal() {
		return func() {}
	}
	stopped, done := make(chan struct{}), make(chan struct{})
	hide := sync.OnceFunc(func() { close(stopped); <-done })
	go func() {
		defer close(done)
		select {
		case <-stopped:
			return
		case <-begun:
		}
		start := time.Now()
		select {
		case <-stopped:
		case <-time.After(barAfter):
			hideBars.Store(&hide)
			u.draw(gauges, start, stopped)
		}
	}()
	return hide
}

func (u *UI) draw(gauges []Gauge, start time.Time, stopped <-chan struct{}) {
	screen := mpb.New(mpb.WithOutput(u.Stderr), mpb.WithWidth(24), mpb.WithRefreshRate(barEvery))
	var bars []*mpb.Bar
	for _, g := range gauges {
		bars = append(bars, screen.AddBar(barSteps,
			mpb.PrependDecorators(decor.Name(g.Name, decor.WCSyncSpaceR)),
			mpb.AppendDecorators(decor.Percentage(decor.WCSyncSpace), decor.Any(func(decor.Statistics) string { return g.text(time.Since(start)) }))))
	}
	for {
		for i, g := range gauges {
			bars[i].SetCurrent(min(int64(barSteps*g.share(time.Since(start))), barSteps-1))
		}
		select {
		case <-time.After(barEvery):
		case <-stopped:
			for _, bar := range bars {
				bar.Abort(true)
			}
			screen.Wait()
			return
		}
	}
}

func (g Gauge) share(elapsed time.Duration) (share float64) {
	if g.Tasks > 0 {
		share = float64(g.Progress.Tasks.Load()) / g.Tasks
	}
	if g.Duration > 0 {
		share = max(share, float64(elapsed)/float64(g.Duration))
	}
	return share
}

func (g Gauge) text(elapsed time.Duration) string {
	text := "  " + human.Rate(float64(g.Progress.Succeeded.Load())/elapsed.Seconds()) + "/s"
	if g.Latency != nil && g.Latency.Load() != nil {
		text += ", " + *g.Latency.Load()
	}
	if n := g.Progress.TimedOut.Load(); n > 0 {
		text += ", " + human.Plural(n, "timeout")
	}
	if n := g.Progress.Failed.Load(); n > 0 {
		text += ", " + human.Count(n) + " failed"
	}
	return text
}
