package inventory

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// Read reads an inventory, which errors call name. Its records come back sorted.
func Read(r io.Reader, name string) (*Inventory, error) {
	lines := newLines(r)
	p := parser{seen: map[identity]position{}}
	for lines.Scan() {
		p.line++
		if err := p.take(strings.TrimSpace(lines.Text())); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", name, p.line, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("%s, line %d: the line is too long for an inventory", name, p.line+1)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case p.open != nil:
		return nil, fmt.Errorf("%s is cut short: the %s that begins on line %d has no END", name, p.open.Kind, p.opened)
	case len(p.inv.Records[Node]) == 0:
		return nil, fmt.Errorf("%s has no DEFINE_NODE block, so it is no inventory", name)
	}
	for _, records := range p.inv.Records {
		Sorted(records)
	}
	return &p.inv, nil
}

type identity struct {
	kind Kind
	key  Key
}

// position is where a record is in its inventory and in its file.
type position struct{ index, line int }

type parser struct {
	inv          Inventory
	open         *Record
	line, opened int
	seen         map[identity]position
}

// word splits off the first word of a text that begins with one.
func word(text string) (first, rest string) {
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

func (p *parser) take(line string) error {
	if strings.Contains(line, "\r") {
		return errors.New("lines end with CR alone: save the file with LF or CRLF")
	}
	content, comment, _ := strings.Cut(line, "#")
	if content == "" {
		p.inv.Sampled = p.inv.Sampled || strings.Join(strings.Fields(line), " ") == sampleMark
		if key, text := word(strings.TrimSpace(comment)); key == descriptionKey && p.open != nil && p.open.Kind == Node {
			copy(p.open.Wire[descriptionOffset:], text)
		}
		return nil
	}
	key, rest := word(content)
	switch {
	case p.open == nil:
		return p.begin(key)
	case strings.EqualFold(key, "END"):
		return p.end()
	}
	i := p.open.Kind.field(key)
	switch {
	case i < 0 && strings.HasPrefix(strings.ToUpper(key), "DEFINE_"):
		return fmt.Errorf("the %s that begins on line %d has no END", p.open.Kind, p.opened)
	case i < 0:
		return fmt.Errorf("a %s has no field %.40q", p.open.Kind, key)
	case p.open.has(i):
		return fmt.Errorf("%s is given twice in one %s", key, p.open.Kind)
	}
	f := &layouts[p.open.Kind].fields[i]
	v, err := f.parse(rest)
	if err != nil {
		return fmt.Errorf("%s: %w", f.key, err)
	}
	f.set(p.open.Wire, v)
	p.open.given |= 1 << i
	return nil
}

func (p *parser) begin(key string) error {
	if len(p.seen) == MaxRecords {
		return errTooMany
	}
	for kind := range kinds {
		if strings.EqualFold(key, layouts[kind].opening) {
			p.open, p.opened = &Record{Kind: kind, Wire: make([]byte, kind.Size())}, p.line
			return nil
		}
	}
	return fmt.Errorf("expected DEFINE_NODE, DEFINE_PORT, DEFINE_PATH or DEFINE_LINK, not %.40q", key)
}

func (p *parser) end() error {
	r := *p.open
	p.open = nil
	for i, f := range layouts[r.Kind].fields {
		// As in osmtest, a port without a number is port 0.
		if f.identifies && !r.has(i) && f.key != "port_num" {
			return fmt.Errorf("the %s that begins on line %d has no %s", r.Kind, p.opened, f.key)
		}
	}
	records, id := &p.inv.Records[r.Kind], identity{r.Kind, r.Key()}
	if first, repeated := p.seen[id]; repeated {
		if earlier := (*records)[first.index]; earlier.given != r.given || earlier.Compare(r.Wire) != nil {
			return fmt.Errorf("the %s is also on line %d, with other values", r.Kind.Name(id.key), first.line)
		}
		return nil
	}
	p.seen[id] = position{len(*records), p.opened}
	*records = append(*records, r)
	return nil
}

// parse reads a value. Words may follow it, but no further number.
func (f *field) parse(text string) (v value, err error) {
	first, rest := word(text)
	if f.form == state {
		for n, name := range stateNames {
			if name, _ = word(name); strings.EqualFold(first, name) {
				return value{lower: uint64(n)}, nil
			}
		}
		if v.lower, err = parseNumber(first, f.most()); err != nil {
			err = fmt.Errorf("%.40q is not DOWN, INIT, ARMED, ACTIVE or ACTDEFER", first)
		}
		return v, err
	}
	if f.form == gid {
		if rest == "" {
			return v, errors.New("expected two numbers, the prefix and the GUID")
		}
		if v.upper, err = parseNumber(first, f.most()); err != nil {
			return v, err
		}
		first, rest = word(rest)
	}
	if v.lower, err = parseNumber(first, f.most()); err == nil && rest != "" && unicode.IsDigit(rune(rest[0])) {
		err = fmt.Errorf("%.40q has a number too many", text)
	}
	return v, err
}

// parseNumber reads C's notation: 0x for hexadecimal, 0 for octal.
func parseNumber(text string, most uint64) (uint64, error) {
	digits, base := strings.ToLower(text), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	} else if strings.HasPrefix(digits, "0") {
		base = 8
	}
	n, err := strconv.ParseUint(digits, base, 64)
	switch {
	case text == "":
		return 0, errors.New("the value is missing")
	case errors.Is(err, strconv.ErrRange), err == nil && n > most:
		return 0, fmt.Errorf("%.40s is above the field's limit of 0x%X", text, most)
	case err != nil:
		return 0, fmt.Errorf("%.40q is not a number such as 0x1F or 31", text)
	}
	return n, nil
}
