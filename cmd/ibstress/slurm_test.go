package main

import (
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Slurm runs a batch script only when the job has its nodes, so the time must be taken inside one.
func TestTheSlurmScriptTakesItsStartTimeInTheJob(t *testing.T) {
	t.Parallel()
	script := regexp.MustCompile(`(?m)^    #!/bin/sh\n    #SBATCH .*\n(    .+\n)+`).FindString(readText(t, "../../docs/many-hosts.md"))
	allocated := time.Now()
	out, err := exec.CommandContext(t.Context(), "sh", "-ec", `srun() { echo "$@"; }; ibstress() { :; }`+"\n"+script).Output()
	_, rest, _ := strings.Cut(string(out), "--start-at ")
	at, _, _ := strings.Cut(rest, " ")
	if seconds, _ := strconv.ParseInt(at, 10, 64); err != nil || time.Unix(seconds, 0).Sub(allocated) < 20*time.Second {
		t.Errorf("%v: the script\n%sruns srun %s", err, script, out)
	}
}
