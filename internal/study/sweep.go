package study

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/planner"
)

// maxValues is the most values that a sweep takes.
const maxValues = 100

// Range is a setting, and the values that a sweep gives it.
type Range struct {
	Key    string
	Values []float64
}

// Parse reads KEY=V1,V2,...
func (r *Range) Parse(text string) error {
	if r.Key != "" {
		return errors.New("a sweep varies one setting")
	}
	key, list, found := strings.Cut(text, "=")
	if !found {
		return fmt.Errorf("%q is not a setting and its values, such as window=1,4,16", text)
	}
	if err := option.OneOf(&r.Key, QPS, Window, Workers, Ports)(strings.TrimSpace(key)); err != nil {
		return err
	}
	for word := range strings.SplitSeq(list, ",") {
		var value float64
		switch err := option.Float(&value, 0.001, 1e9)(strings.TrimSpace(word)); {
		case err != nil:
			return err
		case slices.Contains(r.Values, value):
			return fmt.Errorf("%s is there twice; --count repeats trials", word)
		case len(r.Values) == maxValues:
			return fmt.Errorf("a sweep takes %d values at most", maxValues)
		}
		r.Values = append(r.Values, value)
	}
	return nil
}

// NewSweep returns a study that runs each value count times. It refuses, with a
// usage error, a sweep of which any trial could not run.
func NewSweep(r *planner.Template, over Range, count int) (*Study, error) {
	if i := slices.IndexFunc(r.Flags, func(f planner.Flag) bool { return f.Scope == "" && f.Key == over.Key }); i >= 0 {
		return nil, exit.Usagef("%s and --vary %s: give one of them", r.Flags[i].Typed, over.Key)
	}
	s := newStudy("sweep", over.Key, r)
	for _, value := range over.Values {
		if _, err := s.plan(value); err != nil {
			return nil, err
		}
	}
	order := over.order(count)
	s.planned = len(order)
	s.conduct = func(ctx context.Context) error {
		defer s.concludeSweep()
		for i, value := range order {
			if over.Key == Ports && i > 0 && value != order[i-1] {
				if err := s.closeTarget(); err != nil {
					return err
				}
			}
			result, err := s.trial(ctx, value)
			if err != nil {
				return err
			}
			s.code = max(s.code, exit.ResultCode(result, nil))
		}
		return nil
	}
	return s, nil
}

// order returns the value of each trial. Repeats take turns, so that a drift in
// the machine's speed favours no value, unless each value needs a new fabric.
func (r Range) order(count int) []float64 {
	if r.Key != Ports {
		return slices.Repeat(r.Values, count)
	}
	var order []float64
	for _, value := range r.Values {
		order = append(order, slices.Repeat([]float64{value}, count)...)
	}
	return order
}
