package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
	"ibstress/internal/link"
	"ibstress/internal/osmtest"
)

func skipped(r osmtest.Report) (names []string) {
	for _, c := range r.Checks {
		if c.Outcome == osmtest.Skip {
			names = append(names, c.Name)
		}
	}
	return names
}

func TestOsmtestOnOpenSM(t *testing.T) {
	t.Parallel()
	for name, skips := range map[string][]string{
		link.Direct: nil,
		link.Ibsim:  {"list by name", "further whole tables", "subscribe and unsubscribe", "none after unsubscribing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			osmtestOn(t, labtest.StartConfig(t, lab.Config{Ports: 64, Link: name}), skips)
		})
	}
}

func osmtestOn(t *testing.T, l *lab.Lab, skips []string) {
	file := filepath.Join(ibstress(t, l, 0, "osmtest", "-f", "c").says("65 nodes", "4,225 paths").Dir, "osmtest.dat")

	t.Run("every flow passes", func(t *testing.T) {
		r := ibstress(t, l, 0, "osmtest", "-i", file, "-M3", "--queries", "1000", "--json", "-").checks()
		flows := map[string]bool{}
		for _, c := range r.Checks {
			flows[c.Flow] = true
		}
		if len(flows) != 8 || !slices.Equal(skipped(r), skips) || r.Target != "ibsim" || r.Simulated {
			t.Errorf("skipped %q, of the flows %v, on %s", skipped(r), flows, r.Target)
		}
		if out, err := labtest.Command(t, l, "saquery", "-g").Output(); err != nil || strings.Count(string(out), "MGID") != 1 {
			t.Errorf("the groups that remain: %v\n%s", err, out)
		}
	})

	t.Run("stress", func(t *testing.T) {
		for _, mode := range []string{"-s1", "-s3", "-s4"} {
			r := ibstress(t, l, 0, "osmtest", "-ff", mode, "--queries", "5000", "--json", "-").result()
			if totals, err := r.Totals(); err != nil || totals.Succeeded != 5000 || r.LatencyNS.P50 == 0 {
				t.Errorf("%s: %v, %+v", mode, err, totals)
			}
		}
		if skips != nil {
			ibstress(t, l, 0, "osmtest", "-ff", "-s2").says("skip", "needs RMPP")
			ibstress(t, l, 2, "osmtest", "-ff", "-s2", "--require", "p99<1s").says("needs RMPP")
			return
		}
		r := ibstress(t, l, 0, "osmtest", "-ff", "-s2", "--queries", "3", "--json", "-").result()
		if totals, err := r.Totals(); err != nil || totals.Records != 65+65*65+129 {
			t.Errorf("-s2: %d records: %v", totals.Records, err)
		}
	})

	t.Run("an unlinked node is named", func(t *testing.T) {
		if err := l.Unlink("H9"); err != nil {
			t.Fatal(err)
		}
		for end := time.Now().Add(time.Minute); strings.Contains(ibstress(t, l, 0, "guids").stdout.String(), "0x0002c90300000091"); {
			if time.Now().After(end) {
				t.Fatal("OpenSM does not notice")
			}
		}
		p := ibstress(t, l, 1, "osmtest", "-f", "v", "-d1", "-i", file, "--junit", "junit.xml")
		p.says(`("H9", port GUID 0x0002c90300000091): in the inventory, but not in the SA`, "port_state is ACTIVE in the inventory and DOWN in the SA")
		if xml := readText(t, p.Dir, "junit.xml"); !strings.Contains(xml, `failures="6"`) {
			t.Error(xml)
		}
	})
}

// records returns an inventory's blocks in one order.
func records(t *testing.T, file string) []string {
	blocks := strings.Split(readText(t, file), "DEFINE_")[1:]
	for i := range blocks {
		blocks[i], _, _ = strings.Cut(blocks[i], "END\n")
	}
	slices.Sort(blocks)
	return blocks
}

func TestEachOsmtestValidatesTheOthersInventory(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 12, Link: link.Direct})
	// Its validation waits out two requests that get no answer, four times each.
	theirsPasses := func(args ...string) bool {
		out, err := labtest.Command(t, l, "osmtest", append(args, "-t", "400")...).CombinedOutput()
		return err == nil && strings.HasSuffix(strings.TrimSpace(string(out)), "PASS") && !strings.Contains(string(out), "Ignoring line")
	}
	ours, theirs := filepath.Join(ibstress(t, l, 0, "osmtest", "-fc").Dir, "osmtest.dat"), filepath.Join(t.TempDir(), "theirs.dat")
	if !theirsPasses("-f", "c", "-i", theirs) || !slices.Equal(records(t, ours), records(t, theirs)) {
		t.Fatalf("the inventories differ:\n%.3000s", readText(t, theirs))
	}
	if r := ibstress(t, l, 0, "osmtest", "-fv", "-i", theirs, "--json", "-").checks(); r.Skipped > 0 {
		t.Errorf("skipped %q", skipped(r))
	}
	sampled := filepath.Join(ibstress(t, l, 0, "osmtest", "-fc", "--paths", "9").Dir, "osmtest.dat")
	for _, args := range [][]string{{"-f", "v", "-i", ours}, {"-f", "q", "-i", sampled}, {"-f", "m", "-i", ours}} {
		if !theirsPasses(args...) {
			t.Errorf("osmtest %q fails", args)
		}
	}
	wrong := writeFile(t, "wrong.dat", strings.ReplaceAll(readText(t, ours), "0x0002c90300000031", "0x0002c90300000039"))
	if ibstress(t, l, 1, "osmtest", "-fv", "-i", wrong).says("port_guid is 0x0002c90300000039"); theirsPasses("-f", "v", "-i", wrong) {
		t.Error("osmtest passes a wrong inventory")
	}
}

func TestToolsOnALimitedMember(t *testing.T) {
	t.Parallel()
	partitions := writeFile(t, "partitions.conf", "Default=0x7fff, ipoib : ALL=limited, SELF=full ;\nstorage=0x0123, ipoib : ALL=limited, SELF=full ;\n")
	l := labtest.StartConfig(t, lab.Config{Ports: 6, Client: "H1", OpenSMArgs: []string{"-P", partitions}})
	const limited, storage = "limited member of the default partition", "no full member of partition 0x0123"
	if list := ibstress(t, l, 0, "guids").says(limited).stdout.String(); list != "0x0002c90300000001\n0x0002c90300000011\n" {
		t.Errorf("guids lists\n%s", list)
	}
	ibstress(t, l, 0, "doctor", "--pkey", "0x0123").says(limited, storage, "joined 0x0002c90300000001")
	ibstress(t, l, 0, "doctor", "-F", writeFile(t, "limited.list", "0x0002c90300000021\n")).says("can join only full members")
	ibstress(t, l, 0, "osmtest", "--pkey", "0x0123", "-s3", "--queries", "100").says(limited, storage, "hides this port's switch")
	hidden := writeFile(t, "hidden.dat", "DEFINE_NODE\nlid 4\nEND\n")
	ibstress(t, l, 1, "osmtest", "-fv", "-i", hidden).says("not among what the SA shows to this port, a limited member")
	if text := ibstress(t, labtest.Start(t, 2), 0, "doctor").stderr.String(); strings.Contains(text, "member") {
		t.Error(text)
	}
}

func TestAnInventoryOfAnOlderLabStillValidates(t *testing.T) {
	t.Parallel()
	l := labtest.StartConfig(t, lab.Config{Ports: 4, Link: link.Ibsim})
	today := readText(t, filepath.Join(ibstress(t, l, 0, "osmtest", "-fc").Dir, "osmtest.dat"))
	older := strings.ReplaceAll(today, "0x50C04A", "0x250C04A") // the SM's port could re-register
	if older == today {
		t.Fatalf("no such capabilities in\n%.3000s", today)
	}
	ibstress(t, l, 0, "osmtest", "-fv", "-i", writeFile(t, "older.dat", older))
	ibstress(t, l, 1, "osmtest", "-fv", "-i", writeFile(t, "wrong.dat", strings.ReplaceAll(today, "0x50C04A", "0x50C048"))).says("capability_mask")
}
