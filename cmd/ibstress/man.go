package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"ibstress/internal/option"
	"ibstress/internal/outfile"
)

func init() {
	register(&command{
		name: "man", category: toolCommands, usage: "print the manual page", help: "To read it:  ibstress man | man -l -",
		options: func() []option.Option { return nil },
		run:     func(in *invocation) error { return outfile.Write(outfile.Stdout, in.ui.Stdout, writeManual) },
	})
}

// sortedCommands returns the commands in the order of help.
func sortedCommands() []*command {
	return slices.SortedFunc(slices.Values(commands), func(a, b *command) int {
		return strings.Compare(a.category+" "+a.name, b.category+" "+b.name)
	})
}

// roff makes text literal. Its lines stay as they are broken.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "µ", `\(mc`, "\n", "\n\\&").Replace(text)
}

// writeManual describes a flag in full once, and after that names it.
func writeManual(w io.Writer) error {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH IBSTRESS 1 \"\" ibstress\n.nh\n.ad l\n.SH NAME\nibstress \\- %s\n", purpose)
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.B ibstress\n.I COMMAND\n[flags]\n.SH DESCRIPTION\n%s\n", roff(description))
	describedIn := map[string]string{}
	category := ""
	for _, c := range sortedCommands() {
		if c.category != category {
			category = c.category
			fmt.Fprintf(&page, ".SH %s\n", strings.ToUpper(category))
		}
		fmt.Fprintf(&page, ".SS %s\n%s.\n.PP\n%s\n", roff(strings.TrimSpace("ibstress "+c.name+" "+c.args)), roff(strings.ToUpper(c.usage[:1])+c.usage[1:]), roff(c.help))
		var owners []string
		shared := map[string][]string{}
		for _, o := range c.options() {
			line := strings.TrimSpace(newFlag(o).String())
			if owner := describedIn[line]; owner != "" {
				if shared[owner] = append(shared[owner], "--"+o.Name); len(shared[owner]) == 1 {
					owners = append(owners, owner)
				}
				continue
			}
			describedIn[line] = c.name
			names, usage, _ := strings.Cut(line, "\t")
			fmt.Fprintf(&page, ".TP\n\\fB%s\\fR\n%s\n", roff(strings.TrimSpace(names)), roff(usage))
		}
		for _, owner := range owners {
			fmt.Fprintf(&page, ".PP\nAs for \\fB%s\\fR: %s.\n", roff(owner), roff(strings.Join(shared[owner], ", ")))
		}
	}
	page.WriteString(".SH SEE ALSO\n.BR opensm (8),\n.BR saquery (8),\nand the pages in /usr/share/doc/ibstress/docs.\n")
	_, err := io.WriteString(w, page.String())
	return err
}
