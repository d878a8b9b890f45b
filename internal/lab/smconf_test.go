package lab_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ibstress/internal/lab"
	"ibstress/internal/lab/labtest"
)

func TestOpenSMJudgesItsOptions(t *testing.T) {
	labtest.Need(t)
	for option, want := range map[lab.SMOption]string{
		"max_msg_fifo_timeout=5": "", "qos = true": "", "qos_sl2vl=0,1,2": "",
		"max_msg_fifo_timout=5": `no option "max_msg_fifo_timout"`,
		"sweep_interval=soon":   "expected numeric input",
		"lmc=99":                "lmc = 99",
		"qos=maybe":             "TRUE or FALSE",
		"qos":                   "KEY=VALUE",
		"lmc=1\nlog_file x":     "one line",
		"daemon=TRUE":           "outlive",
		"sa_key=5ec2e7":         "sa_key",
	} {
		err := lab.Config{Ports: 2, SMOptions: []lab.SMOption{option}}.Check()
		if text := fmt.Sprint(err); errors.Is(err, lab.ErrBadConfig) != (want != "") || !strings.Contains(text, want) || strings.Contains(text, "5ec2e7") {
			t.Errorf("%q: %v", option, err)
		}
	}
}

func TestSilentFallBacksAreWarnings(t *testing.T) {
	for args, want := range map[string]string{
		"-R updn":        "",
		"-R nosuch":      `routed with minhop, and not with "nosuch"`,
		"-R ftree,updn":  `routed with updn, and not with "ftree"`,
		"-P nosuch.conf": "runs without its partition_config_file: open nosuch.conf",
		"-F nosuch.conf": "-F file cannot be read",
		"-P lab_test.go": "has not taken all of its partition file",
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			warnings := labtest.StartConfig(t, lab.Config{Ports: 2, OpenSMArgs: strings.Fields(args)}).Status().Warnings
			if len(warnings) != min(len(want), 1) || !strings.Contains(fmt.Sprint(warnings), want) {
				t.Errorf("%q", warnings)
			}
		})
	}
}

func TestNoLineOfASitesConfIsLostInSilence(t *testing.T) {
	t.Parallel()
	conf := filepath.Join(t.TempDir(), "opensm.conf")
	must(t, os.WriteFile(conf, []byte("# ours\rsm_priority 3\r\nlmc=1\r"), 0o600))
	l := labtest.StartConfig(t, lab.Config{Ports: 2, OpenSMArgs: []string{"-F", conf}})
	if out, warnings := run(t, l, "sminfo"), l.Status().Warnings; !strings.Contains(out, "priority 3") || !strings.Contains(fmt.Sprint(warnings), "opensm.conf:3:") {
		t.Errorf("%s; warnings %q", out, warnings)
	}
}

func TestASitesConfStaysInsideTheLab(t *testing.T) {
	t.Parallel()
	site, keep := t.TempDir(), t.TempDir()
	conf := filepath.Join(site, "opensm.conf")
	must(t, os.WriteFile(conf, fmt.Appendf(nil, "guid 0x1234\r\ndaemon TRUE\r\nlog_file %s/log\r\ndump_files_dir %[1]s\r\nsa_db_dump TRUE\r\n"+
		"qos_policy_file /etc/opensm/qos-policy.conf\r\nsubnet_prefix 0xfec0000000000001 # ours\r\nsm_priority 3\r\n", site), 0o600))
	must(t, os.WriteFile(filepath.Join(keep, "opensm.log"), []byte("an earlier lab's"), 0o600))
	l := labtest.StartConfig(t, lab.Config{Ports: 2, OpenSMArgs: []string{"--config=" + conf}, SMOptions: []lab.SMOption{"sm_priority=5", "sm_priority=7"}, Keep: keep})
	if out := run(t, l, "sh", "-c", "sminfo; smpquery portinfo 1"); !strings.Contains(out, "priority 7") || !strings.Contains(out, "0xfec0000000000001") {
		t.Errorf("the options have not taken effect:\n%s", out)
	}
	eventually(t, "the SA is dumped", func() bool {
		_, err := os.Stat(filepath.Join(folder(l), "opensm-sa.dump"))
		return err == nil
	})
	must(t, l.Close())
	if files, _ := os.ReadDir(site); len(files) != 1 || len(l.Status().Warnings) > 0 {
		t.Errorf("the site's folder holds %v; warnings %q", files, l.Status().Warnings)
	}
	kept, _ := filepath.Glob(filepath.Join(keep, "lab-2", "*"))
	if earlier, _ := os.ReadFile(filepath.Join(keep, "opensm.log")); string(earlier) != "an earlier lab's" || !slices.Contains(kept, filepath.Join(keep, "lab-2", "opensm-sa.dump")) {
		t.Errorf("kept %q, and the earlier log is %.40q", kept, earlier)
	}
}

func TestAVendorsKeysMakeOneWarning(t *testing.T) {
	t.Parallel()
	status := labtest.StartConfig(t, lab.Config{Ports: 2, OpenSMArgs: []string{"-F", "testdata/vendor-keys.conf"}}).Status()
	if len(status.Warnings) != 1 || !strings.Contains(status.Warnings[0], "does not know 8 options") {
		t.Errorf("warnings %q", status.Warnings)
	}
	if unknown := status.Setup.UnknownOptions; len(unknown) != 8 || !slices.Contains(unknown, "m_key_of_the_day") {
		t.Errorf("unknown %q", unknown)
	}
}

func TestTheOptionsInEffectAreRecorded(t *testing.T) {
	t.Parallel()
	site := t.TempDir()
	conf, partitions := filepath.Join(site, "opensm.conf"), filepath.Join(site, "tenants.conf")
	must(t, os.WriteFile(partitions, []byte("Default=0x7fff,ipoib:ALL=full;\n"), 0o600))
	must(t, os.WriteFile(conf, []byte("sweep_interval 30\nlmc 0\nsm_key 0x5ec2e7\nlog_file /var/log/x\n"), 0o600))
	l := labtest.StartConfig(t, lab.Config{
		Ports: 2, OpenSMArgs: []string{"-F", conf, "-P", partitions, "-R", "updn"}, SMOptions: []lab.SMOption{"qos=true"},
	})
	want := map[string]string{
		"sweep_interval": "30", "sm_key": "(hidden)", "routing_engine": "updn", "qos": "TRUE",
		"partition_config_file": fmt.Sprintf("tenants.conf (sha256 %.8x)", sha256.Sum256([]byte("Default=0x7fff,ipoib:ALL=full;\n"))),
	}
	if got := l.Status().Setup.Options; !maps.Equal(got, want) {
		t.Errorf("options %q, want %q", got, want)
	}
}
