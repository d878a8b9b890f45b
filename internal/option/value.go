package option

import (
	"fmt"
	"strings"
)

// Value reads and writes one field as text.
type Value struct {
	// Set checks a text and stores it. Its error need not name the option.
	Set func(text string) error
	// Texts returns what would Set the field to its value; none while it is zero.
	Texts func() []string
	// Repeats says that each Set adds a value, and Commas that one text holds several.
	Repeats, Commas bool

	check func(text string) error
}

// Form is how the values of a type are written. Without a Format, fmt writes them.
type Form[T any] struct {
	Parse  func(text string) (T, error)
	Format func(T) string
}

func (f Form[T]) format(value T) string {
	if f.Format == nil {
		return fmt.Sprint(value)
	}
	return f.Format(value)
}

func (f Form[T]) bind(store func(T), load func() []T) Value {
	return Value{
		Set: func(text string) error {
			value, err := f.Parse(text)
			if err == nil {
				store(value)
			}
			return err
		},
		Texts: func() (texts []string) {
			for _, value := range load() {
				texts = append(texts, f.format(value))
			}
			return texts
		},
		check: func(text string) error {
			_, err := f.Parse(text)
			return err
		},
	}
}

// One binds a field whose zero value means that it is unset.
func One[T comparable](field *T, form Form[T]) Value {
	return form.bind(func(value T) { *field = value }, func() []T {
		var zero T
		if *field == zero {
			return nil
		}
		return []T{*field}
	})
}

// Optional binds a field for which zero is a value like any other, so that nil means unset.
func Optional[T any](field **T, form Form[T]) Value {
	return form.bind(func(value T) { *field = &value }, func() []T {
		if *field == nil {
			return nil
		}
		return []T{**field}
	})
}

// Many binds a list to which each use of the option adds a value.
func Many[T any](field *[]T, form Form[T]) Value {
	value := form.bind(func(value T) { *field = append(*field, value) }, func() []T { return *field })
	value.Repeats = true
	return value
}

// Commas binds a list that is written as one word.
func Commas[T any](field *[]T, parse func(text string) ([]T, error)) Value {
	form := Form[[]T]{Parse: parse, Format: func(values []T) string {
		var words []string
		for _, value := range values {
			words = append(words, fmt.Sprint(value))
		}
		return strings.Join(words, ",")
	}}
	value := form.bind(func(values []T) { *field = values }, func() [][]T {
		if len(*field) == 0 {
			return nil
		}
		return [][]T{*field}
	})
	value.Commas = true
	return value
}

// Int binds a whole number from low to high.
func Int[N Integer](field *N, low, high N) Value { return One(field, Whole(low, high)) }

// Bool binds a switch.
func Bool(field *bool) Value { return One(field, Switch) }

// Text binds any text but none.
func Text(field *string) Value { return One(field, Form[string]{Parse: parseText}) }

// OneOf binds one of some words.
func OneOf[W ~string](field *W, words ...W) Value { return One(field, Words(words...)) }
