package results

import "testing"

func TestLimitsOnTheSM(t *testing.T) {
	log := &SMLog{Complaints: []Complaint{{Code: "1B11", Count: 5}, {Code: "3113", Count: 2}, {Code: Shed, Count: 9}}}
	for _, c := range []struct {
		limit          string
		sm             SMUsage
		met, undecided bool
	}{
		{"rss<1GB", SMUsage{PeakRSS: 1e9 - 1}, true, false},
		{"rss<1GB", SMUsage{PeakRSS: 1e9}, false, false},
		{"rss<1GiB", SMUsage{PeakRSS: 1e9}, true, false},
		{"leak<16B", SMUsage{}, false, true},
		{"leak<16B", SMUsage{Growth: []Growth{{PerRequest: 1}, {PerRequest: 15}}}, true, false},
		{"leak<16B", SMUsage{Growth: []Growth{{PerRequest: 17}, {PerRequest: 1}}}, false, false},
		{"sm-errors<1", SMUsage{}, true, false},
		{"sm-errors<7", SMUsage{SMLog: log}, false, false},
		{"sm-errors<3", SMUsage{SMLog: log, Provoked: true}, true, false}, // the SA's own are then the run's doing
		{"sm-errors<2", SMUsage{SMLog: log, Provoked: true}, false, false},
	} {
		limit, err := ParseLimit(c.limit)
		if err != nil {
			t.Fatal(err)
		}
		if q := limit.checkSM(&Result{SM: &c.sm}); q.Met != c.met || q.Undecided != c.undecided {
			t.Errorf("%s on %+v: %+v", c.limit, c.sm, q)
		}
	}
}
