package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab/labtest"
	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

func words(line string, more ...string) []string { return append(strings.Fields(line), more...) }

func (p *process) neverSays(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.stdout.String()+p.stderr.String(), text) {
			p.t.Errorf("%q says %q\n%.4000s%.4000s", p.Args[1:], text, &p.stdout, &p.stderr)
		}
	}
	return p
}

func TestPortsNeverTriedAreNoPass(t *testing.T) {
	t.Parallel()
	const query = "query --record node --target model --ports 4096 --model-rate 300 -t 10000"
	ibstress(t, nil, 0, words(query, "--duration=100ms")...).says("ports never tried").neverSays("done")
	ibstress(t, nil, 2, words(query)...).says("CANNOT JUDGE", "ports never tried").neverSays("done")

	p := ibstress(t, nil, 0, words("capacity mcm-rereg --target model --model-rate 20000 --vary ports --duration 100ms "+
		"--start-ports 2048 --precision 50% -t 10000 --json -")...).neverSays("largest fabric at least")
	saved, err := results.Read(&p.stdout)
	mustDo(t, err)
	if f, _ := saved.Study.Diagnose().Finding(results.FindingLargestFabric); f.Value < 16 || f.Value > 1500 {
		t.Errorf("100 ms are enough for 1,000 ports and those in flight: %+v", f)
	}
}

func TestLatenciesThatWereCutOffMeetNoLimit(t *testing.T) {
	t.Parallel()
	ibstress(t, nil, 4, words("failover --target model --ports 256 --model-rate 2000 --give-up 100ms --require p99<5s")...).
		says("missed p99<5s", "cut off")
}

func TestPortsThatALaterRestartLostAreNotBack(t *testing.T) {
	labtest.Need(t)
	const later = "\n[[phase]]\n[[phase.load]]\nkind = 'path'\ncanary = true\nqps = 20\nduration = '1s'\nretries = 100\n" +
		"[[phase.event]]\nat = '10ms'\naction = 'restart'\n"
	for kind, code := range map[string]int{"mcm-rereg": 4, "failover": 2} {
		profile := writeFile(t, "restart.toml", "[[phase]]\n[[phase.load]]\nkind = '"+kind+"'"+later)
		r := ibstress(t, nil, code, words("run --target lab --ports 16 --require back<1m --json -", profile)...).result()
		if r.Requirements[0].Met {
			t.Errorf("%s: %v", kind, r.Requirements[0])
		}
	}
}

func TestATypedWindowsRateIsTheWindows(t *testing.T) {
	labtest.Need(t)
	r := ibstress(t, nil, 0, words("mcm-rereg --target lab --window 8 --duration 300ms -t 10000 --json -")...).result()
	if f, _ := r.Finding(results.FindingWindowLimit); f.Value != 8 {
		t.Errorf("the findings are %+v", r.Findings)
	}
}

func TestMergeExitsAsOneSuchRun(t *testing.T) {
	t.Parallel()
	endedBy := func(ending results.Ending) func(*results.Result) {
		return func(r *results.Result) { r.Partial, r.EndedBy = true, ending }
	}
	for _, c := range []struct {
		code   int
		change func(*results.Result)
	}{
		{0, func(*results.Result) {}},
		{1, func(r *results.Result) { r.Ports.Failed = []results.FailedPort{{GUID: "0x1", Cause: "refused"}} }},
		{1, endedBy(results.Aborted)},
		{2, func(r *results.Result) { r.Ports.Unreached = 1 }},
		{3, endedBy(results.Unavailable)},
		{4, func(r *results.Result) { r.Requirements = []results.Requirement{{Limit: "p99<1us"}} }},
		{130, endedBy(results.Interrupted)},
		{130, endedBy("")}, // as earlier releases saved an interruption
		{3, func(r *results.Result) { r.Partial, r.Errors = true, []string{"the SA is silent"} }},
	} {
		args := []string{"merge"}
		for rank := range 2 {
			r := rt.Simple(t, time.Second, time.Millisecond)
			r.Shard = results.Shard{Ranks: []int{rank}, Of: 2}
			if rank == 1 {
				c.change(r)
			}
			args = append(args, rt.Save(t, filepath.Join(t.TempDir(), "rank.json"), r.WriteJSON))
		}
		ibstress(t, nil, c.code, args...)
	}
}

func TestAPartialResultNeverReplacesAWholeOne(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"path", "sweep path --vary model-loss=0,100%"} {
		dir := t.TempDir()
		files := []string{filepath.Join(dir, "good.json"), filepath.Join(dir, "good.txt")}
		outputs := []string{"--target=model", "--ports=4", "--json", files[0], "--bench", files[1]}
		ibstress(t, nil, 0, words("path", outputs...)...)
		var before [][]byte
		for _, file := range files {
			content, err := os.ReadFile(file)
			mustDo(t, err)
			before = append(before, content)
		}
		if command == "path" {
			outputs = append(outputs, "--model-loss=100%")
		}
		ibstress(t, nil, 3, words(command, outputs...)...).says("good.json.partial")
		for i, file := range files {
			if after, err := os.ReadFile(file); err != nil || !bytes.Equal(after, before[i]) {
				t.Errorf("%s has replaced %s (%v)", command, file, err)
			}
		}
		if _, err := results.ReadFile(files[0] + ".partial"); err != nil {
			t.Error(err)
		}
	}
}

func TestAnOutputNeverReplacesAFileOfAnotherKind(t *testing.T) {
	t.Parallel()
	result := rt.Save(t, filepath.Join(t.TempDir(), "run.json"), rt.Simple(t, time.Second, time.Millisecond).WriteJSON)
	for _, content := range []string{"0x0002c90300000011\n", "routing_engine updn\n", `{"name": "my settings"}`} {
		file := writeFile(t, "mine", content)
		for _, command := range []string{
			"path --target model --json", "path --target model --hlog", "path --target model --bench",
			"sweep path --target model --vary window=1,2 --json", "doctor --target model --json",
			"osmtest --target model --junit", "osmtest --target model -l", "osmtest --target model -f c -i",
			"osmtest --target model -f q --qos-file", "report " + result + " -o", "merge " + result + " --json",
		} {
			ibstress(t, nil, 2, words(command, file)...).says("is not replaced")
		}
		if after, err := os.ReadFile(file); err != nil || string(after) != content {
			t.Errorf("%q is now %q (%v)", content, after, err)
		}
	}
	ibstress(t, nil, 2, words("path --target model --bench", result)...).says("is not benchmark text")
}

func TestAnOutputReplacesAnEarlierOneOfItsKind(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, command := range []string{
		"path --target model --ports 4 --json a --hlog b --bench c", "report a -o d", "doctor --target model --json e",
		"osmtest --target model --ports 4 -f c -i f --junit g -l h --json i", "osmtest --target model --ports 4 -f q",
		"osmtest --target model --ports 4 -f f -l h",
	} {
		for range 2 {
			p := prepare(t, nil, words(command)...)
			p.Dir = dir
			p.exits(0)
		}
	}
}

func TestTerminalEscapesInAResultAreShownAsText(t *testing.T) {
	t.Parallel()
	const text = "\x1b]0;title\a\x1b[2J\r\u009b\u202e"
	r := rt.Simple(t, time.Second, time.Millisecond)
	r.Profile, r.TargetNote, r.Environment.Host = text, text, text
	r.Errors, r.Warnings, r.Settings = []string{text}, []string{text}, map[string]string{text: text}
	r.Phases[0].Loads[0].Ops[0].Name = text
	var files []string
	for i := range 2 {
		r.Start = r.Start.Add(time.Second)
		files = append(files, rt.Save(t, filepath.Join(t.TempDir(), fmt.Sprint(i, ".json")), r.WriteJSON))
	}
	for _, p := range []*process{
		ibstress(t, nil, 1, words("merge --verbose --bench -", files[0])...),
		ibstress(t, nil, 2, words("compare", files...)...),
		ibstress(t, nil, 2, words("compare --markdown", files...)...),
		ibstress(t, nil, 0, words("report -o -", files[0])...),
	} {
		p.says(`\x1b`).neverSays("\x1b", "\a", "\r", "\u009b", "\u202e")
	}
}
