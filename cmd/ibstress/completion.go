package main

import (
	"fmt"
	"io"
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/option"
)

func init() {
	register(&command{
		name: "completion", category: toolCommands, usage: "print the completion script for a shell", args: "bash|zsh|fish",
		help: "The packages install all three. For this shell alone:  source <(ibstress completion bash)",
		new:  func() action { return plain(printCompletion) },
	})
}

func printCompletion(in *invocation) error {
	scripts := map[string]func() string{"bash": bashScript, "zsh": zshScript, "fish": fishScript}
	script, ok := scripts[strings.Join(in.args, " ")]
	if !ok {
		return exit.Usagef("name one shell: ibstress completion bash|zsh|fish")
	}
	_, err := io.WriteString(in.ui.Stdout, script())
	return err
}

// bashScript leaves all but commands and flags to bash, which completes file names.
func bashScript() string {
	var names, cases []string
	for _, c := range sortedCommands() {
		flags := "--help"
		for _, o := range c.options() {
			flags += " --" + o.Name
		}
		names, cases = append(names, c.name), append(cases, fmt.Sprintf("\t\t%s) words=%s ;;\n", c.name, human.ShellQuote(flags)))
	}
	return `_ibstress() {
	local word=${COMP_WORDS[COMP_CWORD]} words=
	if ((COMP_CWORD == 1)); then
		words=` + human.ShellQuote(strings.Join(names, " ")+" --help --version") + `
	elif [[ $word == -* ]]; then
		case ${COMP_WORDS[1]} in
` + strings.Join(cases, "") + `		esac
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _ibstress ibstress
`
}

func zshScript() string {
	literal := strings.NewReplacer("[", `\[`, "]", `\]`, ":", `\:`)
	var list, cases strings.Builder
	for _, c := range sortedCommands() {
		fmt.Fprintf(&list, "\t\t%s\n", human.ShellQuote(c.name+":"+c.usage))
		fmt.Fprintf(&cases, "%s) _arguments '--help[show help]'", c.name)
		for _, o := range c.options() {
			spec := "[" + literal.Replace(o.Usage) + "]"
			if o.Is(option.Path) {
				spec += ":" + o.Arg + ":_files"
			} else if !o.IsSwitch() {
				spec += ":" + literal.Replace(o.Arg) + ": "
			}
			fmt.Fprintf(&cases, " \\\n\t%s", human.ShellQuote("*--"+o.Name+spec))
			if o.Short != "" {
				fmt.Fprintf(&cases, " \\\n\t%s", human.ShellQuote("-"+o.Short+spec))
			}
		}
		if c.args != "" {
			cases.WriteString(" '*:argument:_files'")
		}
		cases.WriteString(" ;;\n")
	}
	return "#compdef ibstress\nif ((CURRENT == 2)); then\n\tlocal -a list=(\n" + list.String() + "\t)\n\t_describe command list\n\treturn\nfi\n" +
		"shift words\n((CURRENT--))\ncase $words[1] in\n" + cases.String() + "esac\n"
}

func fishScript() string {
	var script strings.Builder
	for _, c := range sortedCommands() {
		fmt.Fprintf(&script, "complete -c ibstress -n __fish_use_subcommand -f -a %s -d %s\n", c.name, human.ShellQuote(c.usage))
		for _, o := range c.options() {
			fmt.Fprintf(&script, "complete -c ibstress -n '__fish_seen_subcommand_from %s' -l %s -d %s", c.name, o.Name, human.ShellQuote(o.Usage))
			if o.Short != "" {
				script.WriteString(" -s " + o.Short)
			}
			if o.Is(option.Path) {
				script.WriteString(" -r")
			} else if !o.IsSwitch() {
				script.WriteString(" -x")
			}
			script.WriteString("\n")
		}
	}
	return script.String()
}
