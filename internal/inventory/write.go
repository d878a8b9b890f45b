package inventory

import (
	"bufio"
	"fmt"
	"io"
)

// sampleMark is a comment, so that osmtest still reads the file.
const sampleMark = "# The paths are a sample."

var headings = [kinds]string{"Node", "PortInfo", "Path", "Link"}

var nodeTypeNames = map[uint64]string{1: "Channel Adapter", 2: "Switch", 3: "Router"}

// Write writes the inventory as osmtest does.
func (inv *Inventory) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	for kind, records := range inv.Records {
		fmt.Fprintf(out, "#\n# %s Records\n#\n", headings[kind])
		if Kind(kind) == Path && inv.Sampled {
			fmt.Fprintln(out, sampleMark)
		}
		for _, r := range records {
			r.write(out)
		}
	}
	return out.Flush()
}

func (r Record) write(out *bufio.Writer) {
	line := func(key, value string) { fmt.Fprintf(out, "%-23s %s\n", key, value) }
	fmt.Fprintln(out, layouts[r.Kind].opening)
	for i := range layouts[r.Kind].fields {
		f := &layouts[r.Kind].fields[i]
		v := f.get(r.Wire)
		text := f.format(v)
		if name, known := nodeTypeNames[v.lower]; f.form == nodeType && known {
			text += " # (" + name + ")"
		}
		if r.has(i) {
			line(f.key, text)
		} else if f.comment {
			line("# "+f.key, text)
		}
	}
	if r.Kind == Node {
		line("# "+descriptionKey, r.Description())
	}
	fmt.Fprint(out, "END\n\n")
}
