package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/option"
	"ibstress/results"
)

func init() {
	register(&command{
		name: "lab", category: toolCommands, usage: "run a command beside a private OpenSM on a simulated fabric", args: "-- COMMAND...", wraps: true,
		help: "The command starts once the SA answers, and the lab goes when it ends. The exit code is the command's.\n" +
			"In a lab, ibstress defaults to --target ibsim, and saquery and the other tools reach its fabric.\n" +
			"Start any other libibumad program as: ibsim-run PROGRAM",
		new: func() action { return new(labShell) },
	})
}

// labShell is the flags of lab.
type labShell struct{ spec job.Spec }

func (c *labShell) options() option.List { return option.In("", c.spec.LabOptions()) }

func (c *labShell) run(in *invocation) (err error) {
	config := c.spec.LabConfig()
	config.Progress = func(stage string) { in.ui.Note("lab: " + stage) }
	if err := config.Check(); err != nil {
		return err
	}
	if len(in.args) == 0 {
		return exit.Usagef("lab needs a command to run, as in: ibstress lab --ports 64 -- bash")
	}
	// The signals are caught throughout, so that none ends us before the lab.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)
	stop := in.catchSignals()
	l, err := lab.Start(in.ctx, config)
	interrupted := in.ctx.Err() != nil
	stop()
	if err == nil {
		defer func() {
			if !closeLab(l, in) && err == nil {
				err = exit.With(exit.CodeFailed)
			}
		}()
	}
	if interrupted {
		return exit.ErrInterrupted
	} else if err != nil {
		return exit.Unavailable(err)
	}
	for _, warning := range l.Status().Warnings {
		in.ui.Warn(warning)
	}
	return supervise(l, in, signals)
}

// closeLab ends a lab, and reports whether its SM has had no fault. It prints those.
func closeLab(l *lab.Lab, in *invocation) (sound bool) {
	l.FindLeaks(context.Background())
	faults := slices.DeleteFunc(l.Status().Faults, func(f results.SMFault) bool { return f.Harmless })
	for _, f := range faults {
		in.ui.Note("in OpenSM, " + f.String())
	}
	if err := l.Close(); err != nil {
		in.ui.Warn(err.Error())
	}
	return len(faults) == 0
}

// supervise runs the user's command, passes signals on to it, and ends as it does.
func supervise(l *lab.Lab, in *invocation, signals <-chan os.Signal) error {
	cmd := l.Command(context.Background(), in.args[0], in.args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, in.ui.Stdout, in.ui.Stderr
	release, err := lab.StartTied(cmd)
	if err != nil {
		return exit.Usage(err)
	}
	defer release()
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for died := l.Done(); ; {
		select {
		case s := <-signals:
			_ = cmd.Process.Signal(s) // it may just have ended
		case <-died:
			in.ui.Note(l.Err().Error())
			died = nil
		case err := <-ended:
			var failed *exec.ExitError
			switch {
			case err == nil && died == nil:
				return exit.With(exit.CodeUnavailable)
			case !errors.As(err, &failed):
				return err
			case failed.Exited():
				return exit.With(failed.ExitCode())
			}
			return exit.With(128 + int(failed.Sys().(syscall.WaitStatus).Signal()))
		}
	}
}
