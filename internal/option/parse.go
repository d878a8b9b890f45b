package option

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Integer is the types that Int can fill.
type Integer interface {
	~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// whole reads decimal, or hexadecimal after 0x. A leading zero does not mean octal.
func whole(s string) (uint64, error) {
	if digits, ok := strings.CutPrefix(strings.ToLower(s), "0x"); ok {
		return strconv.ParseUint(digits, 16, 64)
	}
	return strconv.ParseUint(s, 10, 64)
}

// Int parses a whole number from low to high, neither of them negative.
func Int[N Integer](into *N, low, high N) func(string) error {
	return func(s string) error {
		n, err := whole(s)
		if err != nil || n < uint64(low) || n > uint64(high) {
			return fmt.Errorf("%q is not a whole number from %d to %d", s, low, high)
		}
		*into = N(n)
		return nil
	}
}

// Secret parses a 64-bit number, and keeps it out of the error.
func Secret(into *uint64) func(string) error {
	return func(s string) (err error) {
		if *into, err = whole(s); err != nil {
			return errors.New("it is not a 64-bit number, in decimal or in hex with 0x")
		}
		return nil
	}
}

// Float parses a number from low to high.
func Float(into *float64, low, high float64) func(string) error {
	return func(s string) error {
		x, err := strconv.ParseFloat(s, 64)
		if inRange := x >= low && x <= high; err != nil || !inRange {
			return fmt.Errorf("%q is not a number from %s to %s", s, strconv.FormatFloat(low, 'f', -1, 64), strconv.FormatFloat(high, 'f', -1, 64))
		}
		*into = x
		return nil
	}
}

// Share parses a part of a whole, as 0.05 or as 5%.
func Share(into *float64) func(string) error {
	return func(s string) error {
		number, percent := strings.CutSuffix(s, "%")
		x, err := strconv.ParseFloat(number, 64)
		if percent {
			x /= 100
		}
		if inRange := x >= 0 && x <= 1; err != nil || !inRange {
			return fmt.Errorf("%q is not a share, such as 5%% or 0.05", s)
		}
		*into = x
		return nil
	}
}

// Duration parses a length of time with its unit, from low to high.
func Duration(into *time.Duration, low, high time.Duration) func(string) error {
	return func(s string) error {
		d, err := time.ParseDuration(s)
		switch {
		case err != nil:
			return fmt.Errorf("%q is not a length of time with its unit, such as 500ms, 10s or 2m", s)
		case d < low || d > high:
			return fmt.Errorf("%q is not from %v to %v", s, low, high)
		}
		*into = d
		return nil
	}
}

// Millis is Duration, but takes a bare number as milliseconds, as the C tools do.
func Millis(into *time.Duration, low, high time.Duration) func(string) error {
	return func(s string) error {
		text := s
		if n, err := whole(s); err == nil {
			text = fmt.Sprint(n, "ms")
		}
		if Duration(into, low, high)(text) != nil {
			return fmt.Errorf("%q is not a number of milliseconds from %d to %d", s, low.Milliseconds(), high.Milliseconds())
		}
		return nil
	}
}

// Bool parses a switch.
func Bool(into *bool) func(string) error {
	return func(s string) (err error) {
		if *into, err = strconv.ParseBool(s); err != nil {
			return fmt.Errorf("%q is neither true nor false", s)
		}
		return nil
	}
}

// Text takes any text but none.
func Text(into *string) func(string) error {
	return func(s string) error {
		if s == "" {
			return errors.New("it is empty")
		}
		*into = s
		return nil
	}
}

// OneOf takes one of some words.
func OneOf(into *string, words ...string) func(string) error {
	return func(s string) error {
		if !slices.Contains(words, s) {
			return fmt.Errorf("%q is not one of %s", s, strings.Join(words, ", "))
		}
		*into = s
		return nil
	}
}
