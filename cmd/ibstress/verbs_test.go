package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ibstress/internal/hblstub"
	"ibstress/results"
)

func hblFinding(t *testing.T, r *results.Result, name string) float64 {
	t.Helper()
	i := slices.IndexFunc(r.Findings, func(f results.Finding) bool { return f.Name == name })
	if i < 0 {
		t.Fatalf("no finding %s in %v", name, r.Findings)
	}
	return r.Findings[i].Value
}

func TestHBLOnTheFake(t *testing.T) {
	sim := func(code int, args string) *process {
		t.Helper()
		return ibstress(t, nil, code, strings.Fields("hbl --target sim "+args)...)
	}
	r := sim(0, "--rounds 10 --devices all --live 4 --workers 3 --warmup 10ms --json -").says("(simulated)").result()
	total, _ := r.Totals()
	if r.Target != "sim" || !r.Simulated || r.Ports.Total != 48 || total.Succeeded != 10*48*8 || r.Phases[1].Loads[0].Workers != 3 {
		t.Errorf("target %s, %d ports, %d calls", r.Target, r.Ports.Total, total.Succeeded)
	}
	if hblFinding(t, r, "live_qp") != 4 || hblFinding(t, r, "leaked_qps") != 0 || hblFinding(t, r, "call_overhead_ns") <= 0 {
		t.Error(r.Findings)
	}
	r = sim(0, "--fill --wqs 512 -C hbl_1 -P 7 --json -").says("hbl_1 (1 port)", "75 to 100% full").result()
	if hblFinding(t, r, "limit_qp") != 511 || hblFinding(t, r, "limit_cq") != 14 {
		t.Error(r.Findings)
	}
	sim(0, "--check").says("encap-destroy     ok on 24 ports", "All of this was simulated")
	sim(4, "--rounds 1 --require p99<1ns").says("missed p99<1ns")
	sim(3, "-C hbl_9").says("choose from hbl_0, hbl_1")
	for args, text := range map[string]string{
		"--ops cq,srq":                          `no operation "srq"`,
		"--qp-state up":                         "init, rtr or rts",
		"--cqe 9000":                            "at most 8,192 entries",
		"--wqes 100":                            "a power of two",
		"--ops all,context":                     "no other operation",
		"--qp-state rts --send-wr 512":          "raise --wqes",
		"--qp-state rts --wqs 2048 --live 2000": "sysctl vm.max_map_count=",
		"--fill --live 3":                       "does not go with --live",
		"--fill-max 3":                          "needs --fill",
		"--check --duration 1s":                 "no length or rate",
		"--lib libhbl.so":                       "are for a device",
		"-C hbl_0 --devices all":                "give one",
	} {
		sim(2, args).says(text)
	}
	ibstress(t, nil, 2, "verbs", "--target", "sim").says("needs a device")
	ibstress(t, nil, 2, "verbs", "--ops", "fifo").says("choose from cq, qp")
}

func TestHBLThroughTheLoader(t *testing.T) {
	stub := hblstub.Build(t, hblstub.Latest)
	hbl := func(t *testing.T, args string) *process {
		return prepare(t, nil, append([]string{"hbl", "--lib", stub.Library, "--accel", stub.Accel}, strings.Fields(args)...)...)
	}
	endsClean := func(t *testing.T, log func() []string) {
		if lines := log(); lines[len(lines)-1] != "closed objects=0 accel=open" {
			t.Errorf("the library ended with %q", lines[len(lines)-1])
		}
	}
	t.Run("check", func(t *testing.T) {
		r := hbl(t, "--check --json -").exits(0).says("ports that are down: 3", "named hlibv_*", "PCI 1da3:1020", "was simulated").result()
		if r.Target != "device" || !r.Simulated || !strings.Contains(r.TargetNote, stub.Library) {
			t.Errorf("target %s: %s", r.Target, r.TargetNote)
		}
		t.Setenv("HBLSTUB_WRONG", "1")
		hbl(t, "--check").exits(1).says("qp_state is 0x2, not 0x1")
	})
	t.Run("failure", func(t *testing.T) {
		log := hblstub.Log(t)
		hblstub.Fail(t, "qp-init", syscall.EINVAL, 20)
		hbl(t, "-P 2 --live 5 --rounds 50").exits(1).says("qp-init on hbl_0 port 2: EINVAL (invalid argument), with 6 QPs alive")
		endsClean(t, log)
	})
	t.Run("unavailable", func(t *testing.T) {
		hbl(t, "--lib absent.so").exits(3).says("no verbs library", "absent.so")
		hblstub.Fail(t, "open", syscall.EBUSY, 0)
		hbl(t, "").exits(3).says("device busy")
		hblstub.Fail(t, "open", syscall.EACCES, 0)
		hbl(t, "").exits(3).says("no permission")
		t.Setenv("HBLSTUB_NO_DEVICES", "1")
		hbl(t, "").exits(3).says("no device")
	})
	t.Run("signal", func(t *testing.T) {
		log := hblstub.Log(t)
		p := hbl(t, "--ops all --live 5 --qps 2000 --duration 10m --json -")
		if err := p.Start(); err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			if text, _ := os.ReadFile(os.Getenv("HBLSTUB_LOG")); strings.Contains(string(text), "qp-destroy") {
				break
			}
		}
		if err := p.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		if r := p.exits(130).result(); !r.Partial || hblFinding(t, r, "leaked_qps") != 0 {
			t.Errorf("partial %v, %v", r.Partial, r.Findings)
		}
		endsClean(t, log)
	})
}

func TestOnlyVerbsCommandsLoadALibrary(t *testing.T) {
	t.Setenv("LD_DEBUG", "files")
	for args, loads := range map[string]bool{"mcm-rereg --target model": false, "hbl --target sim --rounds 1": false, "verbs --lib libm.so.6": true} {
		out, _ := exec.Command(program, strings.Fields(args)...).CombinedOutput()
		if strings.Contains(string(out), "dynamically loaded by") != loads {
			t.Errorf("%s:\n%s", args, out)
		}
	}
}

func TestTheBuildWithoutVerbsIsStatic(t *testing.T) {
	static := filepath.Join(t.TempDir(), "ibstress")
	build := exec.Command("go", "build", "-tags", "noverbs", "-o", static, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	file, err := elf.Open(static)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("it needs the dynamic loader")
	}
	p := prepare(t, nil, "verbs")
	p.Path = static
	p.exits(3).says("without the tag noverbs")
}

func TestHBLInProfiles(t *testing.T) {
	stub, log := hblstub.Build(t, hblstub.Latest), hblstub.Log(t)
	r := ibstress(t, nil, 0, "run", "hbl-churn", "--set", "lib="+stub.Library, "--set", "accel="+stub.Accel, "-P", "1", "--rounds", "3", "--warmup", "0s", "--json", "-").result()
	opens := slices.DeleteFunc(log(), func(line string) bool { return line != "opened" })
	if len(r.Phases) != 3 || len(opens) != 1 || hblFinding(t, r, "limit_qp") != 127 {
		t.Errorf("%d phases, %d openings, %v", len(r.Phases), len(opens), r.Findings)
	}

	const beside = "[[phase]]\n[[phase.load]]\nkind = 'mcm-rereg'\n[[phase.load]]\nkind = 'hbl'\nrounds = 2\n"
	r = ibstress(t, nil, 0, "run", writeFile(t, "beside.toml", beside), "--target", "model", "--json", "-").result()
	i := slices.IndexFunc(r.Phases, func(p results.Phase) bool { return p.Measured })
	if total, _ := r.Phases[i].Loads[1].Totals(); r.Target != "model" || total.Succeeded != 2*24*8 {
		t.Errorf("%d calls on %s", total.Succeeded, r.Target)
	}
	ibstress(t, nil, 2, "run", writeFile(t, "context.toml", beside+"[[phase.load]]\nkind = 'hbl'\nname = 'contexts'\nops = 'context'\n"), "--target", "model").says("no other hbl load can share its phase")
	disagree := writeFile(t, "disagree.toml", beside+"wqs = 32\n[[phase]]\n[[phase.load]]\nkind = 'hbl'\nwqs = 16\n")
	ibstress(t, nil, 2, "run", disagree, "--target", "model").says("must agree")
}

func TestHBLSizesCanBeSwept(t *testing.T) {
	stub, log := hblstub.Build(t, hblstub.Latest), hblstub.Log(t)
	for vary, want := range map[string]string{"cqe=16,64": "entries=64", "send-wr=8,16": "wr=16,1", "wqs=4,8": "wqs=8 ", "wqes=16,512": "wqes=512 "} {
		ibstress(t, nil, 0, "sweep", "hbl", "--set", "lib="+stub.Library, "--set", "accel="+stub.Accel, "-P", "1", "--rounds", "2", "--vary", vary)
		if !strings.Contains(strings.Join(log(), "\n"), want) {
			t.Errorf("with --vary %s the library saw no %s", vary, want)
		}
	}
}
