package results

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
)

// maxDuration bounds a saved load, so that a damaged one cannot ask for an endless timeline.
const maxDuration = 366 * 24 * MaxLatency

// check finds damage that would otherwise show as a wrong number.
func (r *Result) check() error {
	if path, found := negative(reflect.ValueOf(r)); found {
		return fmt.Errorf("damaged result: %s is negative", path[1:])
	}
	if q := r.Requests; q.Sent != q.Answered+q.TimedOut+q.Abandoned {
		return errors.New("damaged result: its counts of requests do not add up")
	}
	scratch := NewRecording()
	for _, p := range r.Phases {
		for _, l := range p.Loads {
			if l.DurationNS < 0 || l.DurationNS > maxDuration {
				return fmt.Errorf("damaged result: %s/%s claims to last %d ns", p.Name, l.Name, l.DurationNS)
			}
			if l.Back != nil {
				if err := scratch.Add(l.Back.Time); err != nil {
					return fmt.Errorf("%s/%s: %w", p.Name, l.Name, err)
				}
			}
			for _, op := range l.Ops {
				if q := op.Requests; q.Sent != q.Answered+q.TimedOut+q.Abandoned {
					return fmt.Errorf("damaged result: the counts of %s/%s/%s do not add up", p.Name, l.Name, op.Name)
				}
				if err := errors.Join(scratch.Add(op.Attempt), scratch.Add(op.Latency)); err != nil {
					return fmt.Errorf("%s/%s/%s: %w", p.Name, l.Name, op.Name, err)
				}
			}
		}
	}
	return r.upgrade()
}

// negative finds a count, a time or a rate below 0, and returns its place in the JSON.
func negative(v reflect.Value) (path string, found bool) {
	switch {
	case v.CanInt():
		return "", v.Int() < 0
	case v.CanFloat():
		return "", v.Float() < 0
	case v.Kind() == reflect.Pointer:
		return negative(v.Elem())
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			if path, found := negative(v.Index(i)); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[Finding]() &&
		v.Type() != reflect.TypeFor[time.Time]():
		for i := range v.NumField() {
			if path, found := negative(v.Field(i)); found {
				name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
				return "." + name + path, true
			}
		}
	}
	return "", false
}
