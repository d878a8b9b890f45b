// Package human formats numbers for people, the same way in every output.
package human

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Count returns n with thousands separated: 16,384.
func Count[N int | int64](n N) string {
	s := strconv.FormatInt(int64(n), 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Plural returns a count with its noun: "1 port", "4,096 ports".
func Plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Rate returns a rate with at least three digits: 0.500, 12.5, 14,210.
func Rate(r float64) string {
	if r >= 100 || r == 0 {
		return Count(int64(math.Round(r)))
	}
	return threeDigits(r)
}

// Duration returns nanoseconds with three digits and a unit: 1.25 ms.
func Duration(ns int64) string {
	d, v := time.Duration(ns), float64(ns)
	switch {
	case d < time.Microsecond:
		return fmt.Sprintf("%d ns", ns)
	case v < 999.5e3:
		return threeDigits(v/1e3) + " µs"
	case v < 999.5e6:
		return threeDigits(v/1e6) + " ms"
	case d < 10*time.Minute:
		return threeDigits(d.Seconds()) + " s"
	case d < 2*time.Hour:
		return threeDigits(d.Minutes()) + " min"
	}
	return Rate(d.Hours()) + " h"
}

// Bytes returns a size in decimal units: 52.4 MB.
func Bytes(n float64) string {
	unit := "B"
	for _, next := range []string{"kB", "MB", "GB"} {
		if n >= 999.5 {
			n, unit = n/1000, next
		}
	}
	return Rate(n) + " " + unit
}

// Percent returns a share from 0 to 1 as a percentage. A share that is not
// whole never rounds to 0% or 100%.
func Percent(share float64) string {
	if share > 0 && share < 0.0001 {
		return "<0.01%"
	}
	if share < 1 {
		share = min(share, 0.9999)
	}
	s := strconv.FormatFloat(100*share, 'f', 2, 64)
	return strings.TrimSuffix(strings.TrimRight(s, "0"), ".") + "%"
}

// GUID returns a GUID as 0x and 16 digits.
func GUID(guid uint64) string { return fmt.Sprintf("0x%016x", guid) }

func threeDigits(v float64) string {
	decimals := 3
	for limit := 0.9995; decimals > 0 && v >= limit; limit *= 10 {
		decimals--
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// Number returns a value with all its digits: 4,096 or 0.25.
func Number(v float64) string {
	if v == float64(int64(v)) {
		return Count(int64(v))
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}
