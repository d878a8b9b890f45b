package human

import "testing"

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{Count(999), "999"}, {Count(-100), "-100"}, {Count(-1234567), "-1,234,567"},
		{Plural(1, "port"), "1 port"}, {Plural(4096, "port"), "4,096 ports"},
		{Rate(0), "0"}, {Rate(0.5), "0.500"}, {Rate(9.996), "10.0"}, {Rate(99.96), "100"}, {Rate(14209.6), "14,210"},
		{Duration(999), "999 ns"}, {Duration(1250e3), "1.25 ms"}, {Duration(999_600), "1.00 ms"}, {Duration(599e9), "599 s"},
		{Duration(600e9), "10.0 min"}, {Duration(36e14), "1,000 h"},
		{Bytes(52.4e6), "52.4 MB"}, {Bytes(999_600), "1.00 MB"},
		{Percent(0), "0%"}, {Percent(1e-9), "<0.01%"}, {Percent(0.1), "10%"}, {Percent(0.999999), "99.99%"}, {Percent(1), "100%"},
		{GUID(0x2c9), "0x00000000000002c9"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
