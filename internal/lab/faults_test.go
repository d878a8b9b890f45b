package lab

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyTheLeaksOfASoundOpenSMAreHarmless(t *testing.T) {
	for _, c := range []struct {
		what, kind string
		objects    int
		stack      string
		harmless   bool
	}{
		{"the receiver's MAD", "Direct", 1, "__interceptor_calloc umad_alloc osm_vendor_get", true},
		{"options of the file", "Direct", 2, "__interceptor_strdup opts_parse_charp osm_subn_parse_conf_file main", true},
		{"an option of the command line", "Direct", 1, "__interceptor_strdup main", true},
		{"two MADs", "Direct", 2, "__interceptor_calloc umad_alloc osm_vendor_get", false},
		{"the MAD of a leaked wrapper", "Indirect", 1, "__interceptor_calloc umad_alloc osm_vendor_get", false},
		{"a ring", "Indirect", 3021, "__interceptor_malloc osm_svcr_new", false},
		{"one object", "Direct", 1, "__interceptor_malloc osm_svcr_new", false},
		{"what is made at the start", "Direct", 4, "__interceptor_malloc osm_opensm_init main", false},
	} {
		l, sm := new(Lab), &opensm{process: new(process)}
		l.readFault(sm, fmt.Sprintf("%s leak of 320 byte(s) in %d object(s) allocated from:", c.kind, c.objects))
		for i, function := range strings.Fields(c.stack) {
			l.readFault(sm, fmt.Sprintf("    #%d 0x7f00 in %s /src/file.c:1", i, function))
		}
		if faults := l.faultsFrom(0); len(faults) != 1 || faults[0].Harmless != c.harmless {
			t.Errorf("%s: want one report, with harmless %t: %#v", c.what, c.harmless, faults)
		}
	}
}
