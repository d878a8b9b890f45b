package guest

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"ibstress/umadio"
)

func TestMain(m *testing.M) {
	if os.Getenv("IBSTRESS_GUEST") == "" { // these tests remove devices and mount over sysfs
		fmt.Println("these tests run through ibstress/internal/kerneltest")
		return
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs a script that must succeed.
func shell(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// await waits until something has happened.
func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// port returns the Soft-RoCE port, once it is up.
func port(t *testing.T) (p umadio.Port) {
	t.Helper()
	await(t, "the port", func() bool {
		var err error
		p, err = umadio.Host{}.Find(umadio.Want{AnyLink: true, AnySM: true})
		return err == nil && p.GUID() != 0
	})
	return p
}

// loopback returns the route from the port to itself. On Ethernet every MAD needs a GRH.
func loopback(p umadio.Port) umadio.Route { return umadio.Route{Fixed: true}.WithGRH(p, p.GID) }

// open opens the port until the test ends.
func open(t *testing.T) *umadio.File {
	t.Helper()
	f, err := port(t).Open()
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

// read returns a message that must come.
func read(t *testing.T, f *umadio.File) umadio.Message {
	t.Helper()
	m, ok, err := f.Read(time.Minute)
	if err != nil || !ok {
		t.Fatalf("no message came: %v", err)
	}
	return m
}

// removeDevice removes rxe0, and brings it back when the test ends.
func removeDevice(t *testing.T) {
	t.Helper()
	shell(t, "rdma link delete rxe0")
	t.Cleanup(func() { shell(t, "rdma link add rxe0 type rxe netdev dummy0") })
}
