package job

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/engine"
	"ibstress/internal/option"
	"ibstress/mad"
)

var pkeyForm = option.Form[uint16]{
	Parse: func(text string) (uint16, error) {
		pkey, err := option.Whole[uint16](1, math.MaxUint16).Parse(text)
		if err != nil || pkey == fullMember {
			return 0, fmt.Errorf("%q is not a P_Key, such as 0xffff or 0x8001", text)
		}
		return pkey, nil
	},
	Format: func(pkey uint16) string { return fmt.Sprintf("0x%04x", pkey) },
}

// fullMember is the bit of a P_Key that tells a full member from a limited one.
const fullMember = 0x8000

var portGIDForm = option.Form[mad.GID]{Parse: func(text string) (mad.GID, error) {
	gid, err := mad.ParseGID(text)
	if err != nil || gid == (mad.GID{}) || gid.IsMulticast() {
		return gid, fmt.Errorf("%q is not a port's GID in IPv6 form, such as fe80::2:c903:0:1", text)
	}
	return gid, nil
}}

func parseCPUs(text string) (cpus []int, err error) {
	allowed, err := engine.AllowedCPUs()
	if err != nil {
		return nil, err
	}
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst != nil || errLast != nil || last < first {
			return nil, fmt.Errorf("%q is not a list of CPUs, such as 2,4-7", text)
		}
		for cpu := first; cpu <= last; cpu++ {
			if !slices.Contains(allowed, cpu) {
				return nil, fmt.Errorf("this process may not use CPU %d, only %v", cpu, slices.Sorted(slices.Values(allowed)))
			}
			if !slices.Contains(cpus, cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	return cpus, nil
}

// latestStart is how far ahead a start may be. More is likely a wrong unit.
const latestStart = 24 * time.Hour

var startForm = option.Form[time.Time]{
	Parse: func(text string) (time.Time, error) {
		at, err := time.Parse(time.RFC3339, text)
		if seconds, errSeconds := time.ParseDuration(text + "s"); errSeconds == nil {
			at, err = time.Unix(0, int64(seconds)), nil
		}
		switch {
		case err != nil:
			return at, fmt.Errorf("%q is neither a time such as 2030-01-31T14:00:00Z "+
				"nor seconds since 1970, as from `date -d '+30 seconds' +%%s`", text)
		case time.Until(at).Abs() > latestStart:
			return at, fmt.Errorf("%s is more than a day from now", at.Format(time.RFC3339))
		}
		return at, nil
	},
	Format: func(at time.Time) string { return at.Format(time.RFC3339Nano) },
}
