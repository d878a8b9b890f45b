package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"ibstress/internal/exit"
)

// echo is how soon a second signal counts as the first again: a terminal and a
// launcher that passes signals on both deliver one Ctrl-C.
const echo = time.Second

// catchSignals turns the first signal into the end of in.ctx, and a second into
// the end of in.cleanup. A command calls it once it has something to clean up.
// From then on a closed pipe is a write error, and not the end of the process.
func (in *invocation) catchSignals() (stop func()) {
	ctx, interrupt := context.WithCancelCause(in.ctx)
	cleanup, abort := context.WithCancelCause(context.WithoutCancel(in.ctx))
	in.ctx, in.cleanup = ctx, cleanup
	signals, pipe := make(chan os.Signal, 4), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Notify(pipe, syscall.SIGPIPE)
	go func() {
		var first time.Time
		for range signals {
			switch {
			case first.IsZero():
				first = time.Now()
				interrupt(exit.ErrInterrupted)
				in.ui.Note("interrupted; cleaning up (interrupt again to skip that)")
			case time.Since(first) > echo:
				abort(exit.ErrInterrupted)
			}
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		interrupt(nil)
		abort(nil)
	}
}
