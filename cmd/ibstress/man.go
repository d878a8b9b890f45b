package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"ibstress/internal/option"
	"ibstress/internal/userfile"
)

func init() {
	register(&command{
		name: "man", category: toolCommands, usage: "print the manual page", help: "To read it:  ibstress man | man -l -",
		new: func() action { return plain(printManual) },
	})
}

func printManual(in *invocation) error {
	return userfile.Write(userfile.Stdout, in.ui.Stdout, writeManual)
}

// sortedCommands returns the commands in the order of help.
func sortedCommands() []*command {
	return slices.SortedFunc(slices.Values(commands), func(a, b *command) int {
		return strings.Compare(a.category+" "+a.name, b.category+" "+b.name)
	})
}

// roff makes text literal, with a blank line between paragraphs.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "µ", `\(mc`,
		"\n\n", "\n.PP\n\\&", "\n ", "\n.br\n\\& ", "\n", "\n\\&").Replace(text)
}

func manualEntry(o option.Option) string {
	names, usage, _ := strings.Cut(o.Help(), "\t")
	return fmt.Sprintf(".TP\n\\fB%s\\fR\n%s\n", roff(strings.TrimSpace(names)), roff(usage))
}

// writeManual describes the flags that several commands share once, at the end.
func writeManual(w io.Writer) error {
	uses := map[string]int{}
	for _, c := range commands {
		for _, o := range c.options() {
			uses[manualEntry(o)]++
		}
	}
	var page strings.Builder
	fmt.Fprintf(&page, ".TH IBSTRESS 1 \"\" ibstress\n.nh\n.ad l\n.SH NAME\nibstress \\- %s\n", purpose)
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.B ibstress\n.I COMMAND\n[flags]\n.SH DESCRIPTION\n%s\n", roff(description))
	var shared []string
	category := ""
	for _, c := range sortedCommands() {
		if c.category != category {
			category = c.category
			fmt.Fprintf(&page, ".SH %s\n", strings.ToUpper(category))
		}
		fmt.Fprintf(&page, ".SS %s\n%s.\n.PP\n%s\n", roff(strings.TrimSpace("ibstress "+c.name+" "+c.args)), roff(strings.ToUpper(c.usage[:1])+c.usage[1:]), roff(c.help))
		var names []string
		for _, o := range c.options() {
			entry := manualEntry(o)
			if uses[entry] < 3 {
				page.WriteString(entry)
				continue
			}
			names = append(names, "--"+o.Name)
			if !slices.Contains(shared, entry) {
				shared = append(shared, entry)
			}
		}
		if len(names) > 0 {
			fmt.Fprintf(&page, ".PP\nShared flags: %s.\n", roff(strings.Join(names, ", ")))
		}
	}
	page.WriteString(".SH SHARED FLAGS\n" + strings.Join(shared, ""))
	page.WriteString(".SH SEE ALSO\n.BR opensm (8),\n.BR saquery (8),\nand the pages in /usr/share/doc/ibstress/docs.\n")
	_, err := io.WriteString(w, page.String())
	return err
}
