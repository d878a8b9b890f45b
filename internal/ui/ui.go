// Package ui is where a run speaks to its user: notes, warnings, progress bars,
// and the figures of a phase while it runs.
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

// terminal is the one terminal of a process.
var terminal struct {
	sync.Mutex
	// bars, if any are on it, would draw over a note.
	bars *bars
}

// Note prints a line on standard error. Progress bars make way for it, and come back below it.
func (u *UI) Note(text string) {
	if u.Terminal() {
		terminal.Lock()
		defer terminal.Unlock()
		hideBars()
	}
	u.writing.Lock()
	defer u.writing.Unlock()
	fmt.Fprintln(u.Stderr, "ibstress: "+human.Printable(text))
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
	go func() {
		defer close(done)
		select {
		case <-stopped:
			return
		case <-begun:
		}
		own := &bars{gauges: gauges, start: time.Now()}
		defer own.end()
		for wait := barAfter; ; wait = barEvery {
			select {
			case <-stopped:
				return
			case <-time.After(wait):
				own.draw(u.Stderr)
			}
		}
	}()
	return sync.OnceFunc(func() { close(stopped); <-done })
}

// bars are the progress bars of one phase.
type bars struct {
	gauges []Gauge
	start  time.Time
	screen *mpb.Progress
	each   []*mpb.Bar
}

// draw moves the bars on, and puts them on the terminal unless it has some.
func (b *bars) draw(to io.Writer) {
	terminal.Lock()
	defer terminal.Unlock()
	if terminal.bars == nil {
		terminal.bars, b.screen = b, mpb.New(mpb.WithOutput(to), mpb.WithWidth(24), mpb.WithRefreshRate(barEvery))
		for _, g := range b.gauges {
			b.each = append(b.each, b.screen.AddBar(barSteps,
				mpb.PrependDecorators(decor.Name(g.Name, decor.WCSyncSpaceR)),
				mpb.AppendDecorators(decor.Percentage(decor.WCSyncSpace), decor.Any(func(decor.Statistics) string {
					return g.text(time.Since(b.start))
				}))))
		}
	}
	for i, bar := range b.each {
		bar.SetCurrent(min(int64(barSteps*b.gauges[i].share(time.Since(b.start))), barSteps-1))
	}
}

func (b *bars) end() {
	terminal.Lock()
	defer terminal.Unlock()
	if terminal.bars == b {
		hideBars()
	}
}

// hideBars takes any bars off the terminal. The caller holds its lock.
func hideBars() {
	if b := terminal.bars; b != nil {
		for _, bar := range b.each {
			bar.Abort(true)
		}
		b.screen.Wait()
		terminal.bars, b.each = nil, nil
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
