package guest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ibstress/internal/human"
	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
	"ibstress/umadio"
)

const sysfsPort = "/sys/class/infiniband/rxe0/ports/1"

// addGID gives the port one more GID until the test ends, and returns its index.
func addGID(t *testing.T, gid mad.GID) (index uint8) {
	shell(t, fmt.Sprintf("ip addr add %v/64 dev dummy0", gid))
	t.Cleanup(func() { shell(t, fmt.Sprintf("ip addr del %v/64 dev dummy0", gid)) })
	await(t, "the GID", func() bool {
		for index = range 16 {
			text, _ := os.ReadFile(fmt.Sprint(sysfsPort, "/gids/", index))
			if got, err := mad.ParseGID(strings.TrimSpace(string(text))); err == nil && got == gid {
				return true
			}
		}
		return false
	})
	return index
}

// disguise covers one of the port's sysfs files until the test ends.
func disguise(t *testing.T, name, text string) {
	cover, path := filepath.Join(t.TempDir(), "cover"), filepath.Join(sysfsPort, name)
	check(t, os.WriteFile(cover, []byte(text), 0o644))
	check(t, unix.Mount(cover, path, "", unix.MS_BIND, ""))
	t.Cleanup(func() { check(t, unix.Unmount(path, 0)) })
}

// destinations stops the SA, and counts its requests by the local GID that their
// GRH named. All must have come from source, with no traffic class or flow label.
func destinations(t *testing.T, sa *server, source mad.GID) map[uint8]int {
	sa.stop()
	counts := map[uint8]int{}
	for r, n := range sa.routes {
		if !r.GRH || r.GID != source || r.TrafficClass != 0 || r.FlowLabel != 0 {
			t.Errorf("%d requests came by %+v", n, r)
		}
		counts[r.GIDIndex] += n
	}
	return counts
}

// The port is made to look like the model's client, so that -G must find the
// destination itself. Like some real ports, it sends nothing without a GRH.
func TestGRH(t *testing.T) {
	const ports = 8
	fabric := model.New(model.Config{Ports: ports})
	guid, _, smLID := fabric.Local()
	question := mad.Request(new(ring.MAD), mad.Get, mad.AttrNode, mad.ByLID, 0)
	mad.PutLID(question.Data(), smLID)
	smGUID := mad.ParseNode(mad.Message(fabric.Handle(question, 0, nil)).Data()).PortGUID

	p, byHand := port(t), mad.MakeGID(mad.DefaultPrefix, 0x1234)
	sm, wellKnown, named := addGID(t, mad.MakeGID(p.Prefix(), smGUID)), addGID(t, mad.MakeGID(p.Prefix(), mad.WellKnownSAGUID)), addGID(t, byHand)
	disguise(t, "gids/0", mad.MakeGID(mad.DefaultPrefix, guid).String())
	disguise(t, "link_layer", "InfiniBand")
	disguise(t, "sm_lid", fmt.Sprintf("%#x", smLID))

	// run wants so many first requests at the well-known GID, and all others at one entry.
	run := func(line string, asked int, entry uint8) {
		t.Run(line, func(t *testing.T) {
			sa := serve(t, ports, habits{})
			ibstress(t, append(strings.Fields(line), "-t", "20000")...).wantExit(t, 0)
			got, want := destinations(t, sa, p.GID), map[uint8]int{entry: int(sa.requests.Load()) - asked}
			if asked > 0 {
				want[wellKnown] += asked
			}
			if !maps.Equal(got, want) || got[entry] < 2 {
				t.Errorf("requests by GID index: %v, want %v", got, want)
			}
		})
	}
	for _, command := range saCommands {
		run(command+" -G", 1, sm)
	}
	run("mcm-rereg --workers 2 --sm-gid "+byHand.String(), 0, named)
	run("mcm-rereg -G --sm-lid 999", 1, wellKnown)                              // the SA has no record for that LID
	for _, line := range []string{"mcm-rereg --workers 2", "doctor", "guids"} { // unasked, the port gets the kernel's own GRH
		run(line, 0, wellKnown)
	}

	t.Run("a second fabric", func(t *testing.T) {
		shell(t, "ip link add dummy1 type dummy; ip link set dummy1 address 02:00:00:00:00:02 up; rdma link add rxe1 type rxe netdev dummy1")
		t.Cleanup(func() { shell(t, "rdma link delete rxe1; ip link delete dummy1") })
		disguise(t, "../../../rxe1/ports/1/link_layer", "InfiniBand")
		disguise(t, "../../../rxe1/ports/1/sm_lid", "0x63")
		await(t, "the second port", func() bool { ports, _ := umadio.Host{}.FindAll(umadio.Want{}); return len(ports) == 2 })
		serve(t, ports, habits{})
		ibstress(t, "doctor", "-t", "20000").wantExit(t, 0).
			wantSaid(t, "are on different fabrics; using rxe0 port 1, under SM "+human.GUID(smGUID), "-C rxe1 -P 1", "sends nothing without one")
		if said := ibstress(t, "guids", "-C", "rxe0", "-t", "20000").wantExit(t, 0).stderr.String(); strings.Contains(said, "fabrics") {
			t.Error(said)
		}
	})
}

// saCommands has a short run of each command that sends to the SA.
var saCommands = []string{
	"osmtest -fq --qos-file /dev/null", "guids", "doctor", "mcm-rereg", "mcm-remove -g ff12:1b57:1:2::", "failover",
	"path --duration 20ms", "query --duration 20ms", "query --table --duration 20ms", "mcm-churn --duration 20ms",
}
