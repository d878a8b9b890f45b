package study

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ibstress/internal/human"
	"ibstress/internal/option"
	"ibstress/internal/planner"
)

// maxValues is the most values that a setting of a sweep takes.
const maxValues = 100

// Range is a setting, and the values that a sweep gives it.
type Range struct {
	key    string
	values []value
}

// value is what a trial gives a setting.
type value struct {
	planner.Flag
	// number is the value itself or, if it has a label, its position from 1.
	number float64
	label  string
}

func (v value) String() string { return cmp.Or(v.label, human.Number(v.number)) }

func numberOf(key string, n float64) value {
	return value{Flag: planner.Flag{Key: key, Value: asFlag(n), Typed: "--vary " + key}, number: n}
}

// ParseRange reads KEY=V1,V2,... The key is an option, as for --set, or sm.KEY for a line of opensm.conf.
func ParseRange(text string) (Range, error) {
	key, list, found := strings.Cut(text, "=")
	r := Range{key: strings.TrimLeft(strings.TrimSpace(key), "-")}
	words := strings.Split(list, ",")
	switch o := planner.Options().Find(r.key); {
	case !found || r.key == "":
		return r, fmt.Errorf("%q is not a setting and its values, such as window=1,4,16", key)
	case o != nil && o.Is(option.Invariant):
		return r, fmt.Errorf("%s cannot vary", r.key)
	case len(words) > maxValues:
		return r, fmt.Errorf("a sweep takes %d values at most", maxValues)
	}
	numeric := true
	for i, word := range words {
		v, err := r.parse(strings.TrimSpace(word))
		if err != nil {
			return r, err
		}
		if r.mayHoldKey(word) {
			v.label = fmt.Sprint("value ", i+1)
		}
		if slices.ContainsFunc(r.values, func(x value) bool { return x.Value == v.Value }) {
			return r, fmt.Errorf("%v is there twice; --count repeats trials", v)
		}
		r.values = append(r.values, v)
		numeric = numeric && v.label == ""
	}
	for i, v := range r.values {
		if !numeric {
			r.values[i].number, r.values[i].label = float64(i+1), v.String()
		}
	}
	return r, nil
}

func (r Range) parse(word string) (v value, err error) {
	if word == "" {
		return v, errors.New("one of the values is empty")
	}
	if slices.Contains([]string{QPS, Window, Workers, Ports}, r.key) {
		v.number, err = option.Float(0.001, 1e9).Parse(word)
		return numberOf(r.key, v.number), err
	}
	if smKey, ok := strings.CutPrefix(r.key, "sm."); ok {
		v.Key, v.Value = "sm-option", smKey+"="+word
	} else if v.Flag, err = planner.ParseSet(r.key + "=" + word); err != nil {
		return v, err
	}
	v.Typed = "--vary " + r.key
	if n, err := strconv.ParseFloat(word, 64); err == nil && n >= 0 && n < 1e15 && asFlag(n) == word {
		v.number = n
	} else {
		v.label = word
	}
	return v, nil
}

// mayHoldKey reports whether a value could be one of the SM's keys, which no output may show.
func (r Range) mayHoldKey(word string) bool {
	return r.key == "opensm-arg" || strings.HasSuffix(r.key, "_key") || r.key == "sm-option" && strings.Contains(word, "_key")
}

// sets reports whether a flag sets what the range varies.
func (r Range) sets(f planner.Flag) bool {
	v := r.values[0]
	switch {
	case f.Scope != v.Scope || f.Key != v.Key || f.Key == "opensm-arg":
		return false
	case f.Key == "sm-option":
		name, _, _ := strings.Cut(v.Value, "=")
		return strings.HasPrefix(f.Value, name+"=")
	}
	return true
}
