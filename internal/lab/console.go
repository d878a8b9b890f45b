package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// consoleCommand is ibsim's form of the two commands that move cables: of a node, or of one of its ports.
var consoleCommand = regexp.MustCompile(`(?i)^(unlink|relink)\s+"([^"]+)"\s*(?:\[(\d{1,3})\])?$`)

// serveConsole carries out the lines that are written to the console of our own fabric.
func (l *Lab) serveConsole() error {
	in, err := os.OpenFile(l.box.path(consoleIn), os.O_RDWR, 0) // being a writer too, it never reads an end of file
	if err != nil {
		return err
	}
	out, err := os.OpenFile(l.box.path(consoleOut), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return errors.Join(err, in.Close())
	}
	context.AfterFunc(l.life, func() { in.Close() })
	go func() {
		defer out.Close()
		for l.life.Err() == nil { // a line that is too long ends a scanner
			for lines := bufio.NewScanner(in); lines.Scan(); {
				if answer := l.obey(strings.TrimSpace(lines.Text())); answer != "" {
					fmt.Fprintln(out, answer)
				}
			}
		}
	}()
	return nil
}

// obey returns what the console says to a line. It echoes a comment, which so shows that all before it is done.
func (l *Lab) obey(line string) string {
	if line == "" || line[0] == '#' {
		return line
	}
	m := consoleCommand.FindStringSubmatch(line)
	if m == nil {
		return `# the console takes Unlink "NODE" and ReLink "NODE", and either with [PORT]; --lab-link ibsim has all of ibsim's`
	}
	port, _ := strconv.Atoi(m[3])
	if _, err := l.Do(l.life, Action{Kind: strings.ToLower(m[1]), Node: m[2], Port: port}); err != nil {
		return "# " + err.Error()
	}
	return ""
}
