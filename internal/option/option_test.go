package option

import (
	"maps"
	"strings"
	"testing"
	"time"
)

// wantParsed checks a parser on texts that it must take, and on others that it must refuse.
func wantParsed[V comparable](t *testing.T, into *V, parse func(string) error, good map[string]V, bad ...string) {
	t.Helper()
	for text, want := range good {
		if err := parse(text); err != nil || *into != want {
			t.Errorf("%q gives %v and %v, want %v", text, *into, err, want)
		}
	}
	for _, text := range bad {
		if parse(text) == nil {
			t.Errorf("%q is taken for %v", text, *into)
		}
	}
}

func TestParsers(t *testing.T) {
	var (
		n uint8
		x float64
		d time.Duration
		s string
	)
	wantParsed(t, &n, Int(&n, 1, 200), map[string]uint8{"1": 1, "010": 10, "0XC8": 200}, "", "0", "201", "257", "-1", "1.0", "1_0", "0x")
	wantParsed(t, &x, Float(&x, 1, 1e9), map[string]float64{"1.5": 1.5, "1e6": 1e6}, "", "0", "NaN", "Inf", "1,5")
	wantParsed(t, &x, Share(&x), map[string]float64{"5%": 0.05, "0.05": 0.05, "100%": 1}, "%", "5", "-1%", "NaN")
	wantParsed(t, &d, Duration(&d, time.Second, time.Hour), map[string]time.Duration{"1m30s": 90 * time.Second}, "10", "1ms", "2h")
	wantParsed(t, &d, Millis(&d, time.Millisecond, time.Minute), map[string]time.Duration{"0x10": 16 * time.Millisecond, "2s": 2 * time.Second}, "0", "60001", "18446744073710")
	wantParsed(t, &s, OneOf(&s, "gid", "lid"), map[string]string{"lid": "lid"}, "", "LID")
}

func TestASecretStaysOutOfItsError(t *testing.T) {
	if err := Secret(new(uint64))("0x5ec7e7z"); err == nil || strings.Contains(err.Error(), "5ec7e7") {
		t.Errorf("the error is %v", err)
	}
}

func TestSaved(t *testing.T) {
	var text string
	set := NewSet([]Option{
		{Name: "default", Default: "d", Parse: Text(&text)}, {Name: "unset", Parse: Text(&text)}, {Name: "last", Parse: Text(&text)},
		{Name: "many", Many: true, Parse: Text(&text)}, {Name: "secret", Unsaved: true, Parse: Text(&text)},
	})
	for _, name := range []string{"last", "many", "secret"} {
		if set.Set(name, "a") != nil || set.Set(name, "b") != nil || set.Set(name, "") == nil {
			t.Errorf("%s does not take what its parser does", name)
		}
	}
	if want := map[string]string{"default": "d", "last": "b", "many": "a\nb"}; !maps.Equal(set.Saved(), want) {
		t.Errorf("saved %q, want %q", set.Saved(), want)
	}
	if set.Given("default", "unset") || !set.Given("secret") || set.Set("other", "a") == nil {
		t.Error("the set is wrong about what was given")
	}
}

// wantInRange checks that a parser stores a value within its limits, or fails and stores nothing.
func wantInRange[N int64 | uint8 | float64 | time.Duration](t *testing.T, text string, low, high N, parser func(*N, N, N) func(string) error) {
	t.Helper()
	var got N
	err := parser(&got, low, high)(text)
	if inRange := got >= low && got <= high; err == nil && !inRange || err != nil && got != 0 {
		t.Errorf("%q gives %v and %v, for %v to %v", text, got, err, low, high)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"7", "0x1ff", "5%", "1.5s", "NaN", "-1", "1e400", "18446744073709551615"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		wantInRange(t, text, 3, 200, Int[uint8])
		wantInRange(t, text, 1, 1e12, Int[int64])
		wantInRange(t, text, 0.001, 1e9, Float)
		wantInRange(t, text, 0, 1, func(into *float64, _, _ float64) func(string) error { return Share(into) })
		wantInRange(t, text, time.Millisecond, time.Hour, Duration)
		wantInRange(t, text, time.Millisecond, time.Hour, Millis)
	})
}
