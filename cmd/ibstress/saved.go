package main

import (
	"os"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/userfile"
	"ibstress/results"
)

// parse gives the flags to options of the command's own.
func (in *invocation) parse(options []option.Option) error { return in.apply(option.NewSet(options)) }

// checkOutput refuses a file that cannot be written, or is one of the others.
func checkOutput(name string, others []string) error {
	if slices.ContainsFunc(others, func(other string) bool { return userfile.Same(name, other) }) {
		return exit.Usagef("%s is named twice, and one use would overwrite the other", name)
	}
	return exit.Usage(userfile.Check(name))
}

// savedAt returns what an output file holds now, if that is a result or a study.
// After "-o *.json" the shell has made an output of the first input.
func savedAt(name string) (saved results.Saved, ok bool) {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || userfile.IsStdout(name) {
		return saved, false
	}
	saved, err := results.ReadFile(name)
	return saved, err == nil
}
