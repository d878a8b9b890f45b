package workload

import (
	"slices"
	"strings"
	"testing"

	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/internal/topology"
	"ibstress/mad"
	"ibstress/results"
)

// wantWrongAnswer spoils the tenth good reply to a load, whose retry is right again, and wants the run to fail with some words.
func wantWrongAnswer(t *testing.T, on *target.Target, load string, spoil func(record []byte), words string) {
	t.Helper()
	replies := 0
	watch := &spy{replied: func(m mad.Message) {
		if m.Status() == mad.OK {
			replies++
		}
		if m.Status() == mad.OK && replies == 10 {
			spoil(m.Data())
		}
	}}
	flags := strings.Fields(load + " timeout=5000 window=1")
	r := runnertest.Run(t, on, 1, watch.kind(flags[0]), flags[1:]...)
	if f := finding(t, r, results.FindingWrongAnswer); f.Value != 1 || !strings.Contains(f.Text, words) {
		t.Errorf("%s: want one wrong answer with %q: %+v", load, words, f)
	}
}

func flip(at int, bits byte) func([]byte) { return func(record []byte) { record[at] ^= bits } }

func TestALabKnowsTheRightAnswer(t *testing.T) {
	on := onLab(t, lab.Config{Ports: 70})
	for _, c := range []struct {
		load  string
		spoil func([]byte)
		words string
	}{
		{"path pattern=incast", flip(40, 1), "DLID is"},
		{"path pattern=incast", flip(43, 1), "SLID is"},
		{"path pattern=incast by=lid", flip(23, 0x10), "DGID is"},
		{"path pattern=incast", flip(51, 1), "P_Key is 0xfffe, expected 0xffff"},
		{"path pattern=incast", flip(53, 1), "SL is 1, expected 0"},
		{"path pattern=incast", flip(54, 1), "MTU is 4 (2048 bytes), expected 5 (4096 bytes)"},
		{"path pattern=incast", func(r []byte) { r[55] = mad.Exactly | 3 }, "Rate is 3 (10 Gb/s), expected 17 (200 Gb/s)"},
		{"query record=node", flip(40, 2), "LocalPortNum is 3, expected 1"},
		{"query record=link", flip(3, 0x40), "ToPort is"},
		{"query record=port", flip(21, 0x80), "PortInfo's LID is"},
	} {
		wantWrongAnswer(t, on, c.load, c.spoil, c.words)
	}
}

func TestAGroupsMembersGetTheSameAnswer(t *testing.T) {
	for words, spoil := range map[string]func([]byte){
		"MLID is 0xc001, expected 0xc000": flip(37, 1), "Q_Key is 0xb1a, expected 0xb1b": flip(35, 1),
		"MTU is": flip(38, 1), "SL is 1, expected 0": flip(44, 0x10), "JoinState is 0, expected 1": flip(48, 1),
	} {
		wantWrongAnswer(t, onModel(model.Faults{}), "mcm-rereg join", spoil, words)
		if !strings.HasPrefix(words, "MLID") { // each of its groups has another
			wantWrongAnswer(t, onModel(model.Faults{}), "mcm-churn", spoil, words)
		}
	}
}

func TestSoundAnswersAreNotWrong(t *testing.T) {
	for name, c := range map[string]lab.Config{
		"LMC and QoS": {Ports: 70, SMOptions: []lab.SMOption{"lmc=2", "qos=TRUE"}},
		"slow links":  {Ports: 70, PortMTU: 2048, LinkSpeed: topology.FDR},
	} {
		t.Run(name, func(t *testing.T) {
			on := onLab(t, c)
			for _, load := range [][]string{{"path"}, {"path", "by=lid"}, {"query", "record=port"}, {"mcm-rereg", "private"}} {
				run(t, on, 0, load[0], load[1:]...)
			}
		})
	}
}

func TestATreeWithoutAMemberFailsTheRun(t *testing.T) {
	on := onLab(t, lab.Config{Ports: 8})
	guids := on.GUIDs()
	if f := finding(t, runOn(t, on, guids[:7], 0, "mcm-rereg"), results.FindingMulticastGap); f.Value != 0 {
		t.Errorf("%+v", f)
	}
	oneMore := wrap("mcm-rereg", func(s *job.Session, work *job.Work) {
		work.Expect = func() { s.ExpectGroup(mad.FirstMLID, slices.Clone(guids)) }
	})
	r := runnertest.Run(t, on, 1, oneMore, "timeout=5000", "guids="+guidFile(t, guids[:7]))
	if f := finding(t, r, results.FindingMulticastGap); f.Value != 1 || !strings.Contains(f.Text, "H7") {
		t.Errorf("%+v", f)
	}
}
