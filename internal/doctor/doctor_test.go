package doctor

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"ibstress/internal/job"
	"ibstress/internal/model"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/umadio"
)

// examine runs a doctor on a made-up host, or on a model, and returns its checks by name.
func examine(t *testing.T, root string, sa *model.SA) (*Report, map[string]Check) {
	t.Helper()
	spec, env := job.Spec{Target: job.Umad}, runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: io.Discard}}
	if sa != nil {
		spec.Target, env.Target = job.Model, target.OnModel(sa)
	}
	d, err := New(spec, job.Paced{})
	if err != nil {
		t.Fatal(err)
	}
	d.host = umadio.Host{Root: root}
	r, err := d.Run(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	checks := map[string]Check{}
	for _, c := range r.Checks {
		if checks[c.Name] = c; c.Detail == "" || (c.Outcome == Fail) != (c.Remedy != "") {
			t.Errorf("incomplete: %+v", c)
		}
	}
	if len(checks) != 11 {
		t.Errorf("checks are missing from %+v", r.Checks)
	}
	return r, checks
}

func TestNoDeviceIsNoPass(t *testing.T) {
	r, checks := examine(t, t.TempDir(), nil)
	if !r.Unreachable() || checks["module"].Outcome != Fail || !strings.Contains(checks["port"].Remedy, "--target model") {
		t.Errorf("%+v", r)
	}
}

// A container can see the host's ports in sysfs, and have no node for them.
func TestPortWithoutNode(t *testing.T) {
	files, root := fstest.MapFS{}, filepath.Join(t.TempDir(), "root")
	for name, text := range map[string]string{
		"infiniband_mad/abi_version": "5", "infiniband_mad/umad3/ibdev": "mlx5_0", "infiniband_mad/umad3/port": "1",
		"infiniband/mlx5_0/node_type": "1: CA", "infiniband/mlx5_0/ports/1/state": "2: INIT", "infiniband/mlx5_0/ports/1/gids/0": "fe80::7",
	} {
		files["sys/class/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(root, files); err != nil {
		t.Fatal(err)
	}
	r, _ := examine(t, root, nil)
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"mlx5_0  1     Initializing  InfiniBand  0    0       0x0000000000000007", "no subnet manager has configured it", "needs --device"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func TestSAChecks(t *testing.T) {
	for _, c := range []struct {
		name      string
		ports     int
		spoil     func(*model.SA)
		sa, proxy Outcome
	}{
		{"healthy", 8, func(*model.SA) {}, Pass, Pass},
		{"no other port", 1, func(*model.SA) {}, Pass, Skip},
		{"no proxies", 8, func(sa *model.SA) { sa.RefuseProxies(true) }, Pass, Fail},
		{"silent", 8, (*model.SA).Freeze, Fail, Skip},
	} {
		t.Run(c.name, func(t *testing.T) {
			sa := model.New(model.Config{Ports: c.ports, RMPP: true})
			c.spoil(sa)
			r, checks := examine(t, "", sa)
			if checks["sa"].Outcome != c.sa || checks["proxy"].Outcome != c.proxy || checks["register_new"].Outcome != Skip {
				t.Errorf("%+v", r.Checks)
			}
			if r.Unreachable() != (c.sa == Fail) || !r.Simulated || len(sa.Groups()) != 1 {
				t.Errorf("unreachable %v, simulated %v, groups left %v", r.Unreachable(), r.Simulated, sa.Groups())
			}
		})
	}
}

func TestALatencyCanBeTyped(t *testing.T) {
	for d, want := range map[time.Duration]string{7_490: "7.5us", 183_456: "180us", 999_600: "1ms", 12_345_678: "12ms"} {
		if got := asFlag(d); got != want {
			t.Errorf("%v is given as %s", d, got)
		}
	}
}
