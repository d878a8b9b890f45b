package option

import (
	"maps"
	"strings"
	"testing"
	"time"
)

// wantParsed checks a form on texts that it must take, and on others that it must refuse.
// What it writes of a value must read as the same.
func wantParsed[V comparable](t *testing.T, form Form[V], good map[string]V, bad ...string) {
	t.Helper()
	for text, want := range good {
		for _, text := range []string{text, form.format(want)} {
			if got, err := form.Parse(text); err != nil || got != want {
				t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
			}
		}
	}
	for _, text := range bad {
		if got, err := form.Parse(text); err == nil {
			t.Errorf("%q is taken for %v", text, got)
		}
	}
}

func TestForms(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	wantParsed(t, Whole[uint8](1, 200), map[string]uint8{"1": 1, "010": 10, "0XC8": 200}, "", "0", "201", "257", "-1", "1.0", "1_0", "0x")
	wantParsed(t, Hex[uint8](1, 200), map[string]uint8{"17": 17, "0x11": 17}, "0xff")
	wantParsed(t, Float(1, 1e9), map[string]float64{"1.5": 1.5, "1e6": 1e6}, "", "0", "NaN", "Inf", "1,5")
	wantParsed(t, Share, map[string]float64{"5%": 0.05, "0.05": 0.05, "100%": 1}, "%", "5", "-1%", "NaN")
	wantParsed(t, Duration(s, time.Hour), map[string]time.Duration{"1m30s": 90 * s}, "10", "1ms", "2h")
	wantParsed(t, Millis(ms, time.Minute), map[string]time.Duration{"0x10": 16 * ms, "2s": 2 * s, "1.5ms": ms * 3 / 2}, "0", "60001", "18446744073710")
	wantParsed(t, Words("gid", "lid"), map[string]string{"lid": "lid"}, "", "LID")
}

func TestASecretStaysOutOfItsError(t *testing.T) {
	if _, err := Secret.Parse("0x5ec7e7z"); err == nil || strings.Contains(err.Error(), "5ec7e7") {
		t.Errorf("the error is %v", err)
	}
}

func TestSaved(t *testing.T) {
	var last, secret string
	var many []string
	var zero *int
	list := List{
		{Name: "default", Arg: "X", Default: "d", Value: Text(new(string))}, {Name: "unset", Arg: "X", Value: Text(new(string))},
		{Name: "last", Arg: "X", Value: Text(&last)}, {Name: "many", Arg: "X", Value: Many(&many, Verbatim)},
		{Name: "secret", Arg: "X", Traits: Unsaved, Value: Text(&secret)},
		{Name: "zero", Arg: "X", Default: "3", Value: Optional(&zero, Whole(0, 9))},
	}
	if err := list.SetFrom(strings.Fields("--last a --last b --many a --many b --secret s --zero 0")); err != nil {
		t.Fatal(err)
	}
	if want := map[string]string{"default": "d", "last": "b", "many": "a\nb", "zero": "0"}; !maps.Equal(list.Saved(), want) {
		t.Errorf("saved %q, want %q", list.Saved(), want)
	}
	if given := strings.Join(list.Given().Names(), " "); given != "last many secret zero" {
		t.Errorf("given: %s", given)
	}
}

func TestCheckHoldsFieldsAgainstTheirRanges(t *testing.T) {
	for n, fits := range map[int]bool{0: true, 1: true, 9: true, 10: false, -1: false} {
		if err := (List{{Name: "n", Value: Int(&n, 1, 9)}}).Check(); (err == nil) != fits {
			t.Errorf("%d: %v", n, err)
		}
	}
}

// wantInRange checks that a form gives a value within its limits, or fails.
func wantInRange[N int64 | uint8 | float64 | time.Duration](t *testing.T, text string, low, high N, form func(N, N) Form[N]) {
	t.Helper()
	got, err := form(low, high).Parse(text)
	if inRange := got >= low && got <= high; err == nil && !inRange {
		t.Errorf("%q gives %v, for %v to %v", text, got, low, high)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"7", "0x1ff", "5%", "1.5s", "NaN", "-1", "1e400", "18446744073709551615"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		wantInRange(t, text, 3, 200, Whole[uint8])
		wantInRange(t, text, 1, 1e12, Whole[int64])
		wantInRange(t, text, 0.001, 1e9, Float)
		wantInRange(t, text, 0, 1, func(_, _ float64) Form[float64] { return Share })
		wantInRange(t, text, time.Millisecond, time.Hour, Duration)
		wantInRange(t, text, time.Millisecond, time.Hour, Millis)
	})
}
