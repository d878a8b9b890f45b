package option

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Integer is the types that Whole reads.
type Integer interface {
	~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// parseWhole reads decimal, or hexadecimal after 0x. A leading zero does not mean octal.
func parseWhole(text string) (uint64, error) {
	if digits, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
		return strconv.ParseUint(digits, 16, 64)
	}
	return strconv.ParseUint(text, 10, 64)
}

// Whole is a whole number from low to high, neither of them negative.
func Whole[N Integer](low, high N) Form[N] {
	return Form[N]{Parse: func(text string) (N, error) {
		n, err := parseWhole(text)
		if err != nil || n < uint64(low) || n > uint64(high) {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, low, high)
		}
		return N(n), nil
	}}
}

// Hex is Whole, written in hexadecimal.
func Hex[N Integer](low, high N) Form[N] {
	form := Whole(low, high)
	form.Format = func(n N) string { return fmt.Sprintf("%#x", uint64(n)) }
	return form
}

// Secret is a 64-bit number that stays out of errors.
var Secret = Form[uint64]{Parse: func(text string) (uint64, error) {
	n, err := parseWhole(text)
	if err != nil {
		return 0, errors.New("it is not a 64-bit number, in decimal or in hex with 0x")
	}
	return n, nil
}}

func formatFloat(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// Float is a number from low to high.
func Float(low, high float64) Form[float64] {
	return Form[float64]{Format: formatFloat, Parse: func(text string) (float64, error) {
		x, err := strconv.ParseFloat(text, 64)
		if inRange := x >= low && x <= high; err != nil || !inRange {
			return 0, fmt.Errorf("%q is not a number from %s to %s", text, formatFloat(low), formatFloat(high))
		}
		return x, nil
	}}
}

// Share is a part of a whole, as 0.05 or as 5%.
var Share = Form[float64]{Format: formatFloat, Parse: func(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	x, err := strconv.ParseFloat(number, 64)
	if percent {
		x /= 100
	}
	if inRange := x >= 0 && x <= 1; err != nil || !inRange {
		return 0, fmt.Errorf("%q is not a share, such as 5%% or 0.05", text)
	}
	return x, nil
}}

// Duration is a length of time with its unit, from low to high.
func Duration(low, high time.Duration) Form[time.Duration] {
	return Form[time.Duration]{Parse: func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		switch {
		case err != nil:
			return 0, fmt.Errorf("%q is not a length of time with its unit, such as 500ms, 10s or 2m", text)
		case d < low || d > high:
			return 0, fmt.Errorf("%q is not from %v to %v", text, low, high)
		}
		return d, nil
	}}
}

// Millis is Duration, but a bare number is milliseconds, as in the C tools.
func Millis(low, high time.Duration) Form[time.Duration] {
	parse := func(text string) (time.Duration, error) {
		withUnit := text
		if n, err := parseWhole(text); err == nil {
			withUnit = fmt.Sprint(n, "ms")
		}
		d, err := Duration(low, high).Parse(withUnit)
		if err != nil {
			return 0, fmt.Errorf("%q is not a number of milliseconds from %d to %d",
				text, low.Milliseconds(), high.Milliseconds())
		}
		return d, nil
	}
	format := func(d time.Duration) string {
		if d%time.Millisecond != 0 {
			return d.String()
		}
		return fmt.Sprint(d.Milliseconds())
	}
	return Form[time.Duration]{Parse: parse, Format: format}
}

// Words is one of some words.
func Words[W ~string](words ...W) Form[W] {
	return Form[W]{Parse: func(text string) (W, error) {
		if slices.Contains(words, W(text)) {
			return W(text), nil
		}
		var list []string
		for _, word := range words {
			list = append(list, string(word))
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(list, ", "))
	}}
}

// Verbatim is any text, even none.
var Verbatim = Form[string]{Parse: func(text string) (string, error) { return text, nil }}

// Switch is true or false.
var Switch = Form[bool]{Parse: parseBool}

func parseBool(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return on, nil
}

func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}
