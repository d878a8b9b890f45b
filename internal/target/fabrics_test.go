package target

import (
	"testing"

	"ibstress/umadio"
)

func TestPortsUnderOtherSMsAreNamed(t *testing.T) {
	const chosen = "on different fabrics; using a port 1, under SM 0x0000000000000005 at LID 1. To choose another, give -C b -P 2 for "
	for _, c := range []struct {
		smLID  uint16
		smGUID uint64
		want   string
	}{
		{1, 5, ""},
		{1, 6, "this host's active ports are " + chosen + "SM 0x0000000000000006 at LID 1"},
		{9, 0, "this host's active ports are " + chosen + "an SM at LID 9 that does not give its GUID"},
		{1, 0, "this host's active ports may be " + chosen + "an SM at LID 1 that does not give its GUID"},
	} {
		ports := []umadio.Port{{Device: "a", Number: 1, SMLID: 1}, {Device: "b", Number: 2, SMLID: c.smLID}}
		if got := otherFabrics(ports, func(p umadio.Port) uint64 { return map[string]uint64{"a": 5, "b": c.smGUID}[p.Device] }); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
	if got := otherFabrics(make([]umadio.Port, 1), nil); got != "" { // and nothing is asked
		t.Error(got)
	}
}
