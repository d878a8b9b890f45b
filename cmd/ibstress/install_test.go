package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ibstress/internal/lab/labtest"
	"ibstress/internal/need"
	"ibstress/profiles"
)

// tool runs an outside program in dir, and returns what it printed.
func tool(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), need.Program(t, name), args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%.4000s", name, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	found, _ := filepath.Glob(pattern)
	if len(found) != 1 {
		t.Fatalf("%s matches %q", pattern, found)
	}
	return found[0]
}

// cloneOfTree commits the working tree to a new repository, and clones that by its URL.
func cloneOfTree(t *testing.T) (clone, commit string) {
	origin, clone := t.TempDir(), t.TempDir()
	git := func(args ...string) string {
		return tool(t, "../..", "git", append([]string{"--git-dir", origin, "--work-tree", ".",
			"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"}, args...)...)
	}
	tool(t, origin, "git", "init", "--bare")
	git("add", ".")
	git("commit", "-m", "the working tree")
	tool(t, clone, "git", "clone", "file://"+origin, ".")
	return clone, git("rev-parse", "HEAD")
}

func TestInstalledProgramsWork(t *testing.T) {
	need.Program(t, "dpkg-deb")
	t.Setenv("GOFLAGS", "-trimpath -buildvcs=false")
	t.Setenv("CGO_ENABLED", "0")
	clone, commit := cloneOfTree(t)
	dist, fromDeb, fromTar, fromSource := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	tool(t, clone, "sh", "scripts/package", "-o", dist, runtime.GOARCH)
	tool(t, dist, "dpkg-deb", "-x", only(t, dist+"/*.deb"), fromDeb)
	tool(t, fromTar, "tar", "-xzf", only(t, dist+"/*.tar.gz"), "--strip-components=1")

	t.Setenv("GOBIN", fromSource+"/bin")
	tool(t, clone, "go", "build", "-o", "unstamped", "./cmd/ibstress")
	if got := tool(t, dist, clone+"/unstamped", "--version"); !strings.Contains(got, "unknown") {
		t.Errorf("with no stamp: %s, want unknown", got)
	}
	tool(t, clone, "rm", "unstamped")
	tool(t, clone, "go", "install", "-buildvcs=true", "./cmd/ibstress")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	for _, prefix := range []string{fromDeb + "/usr", fromTar} {
		for _, file := range []string{"man/man1/ibstress.1.gz", "bash-completion/completions/ibstress", "zsh/*/_ibstress", "fish/*/ibstress.fish", "doc/ibstress/docs/install.md"} {
			only(t, filepath.Join(prefix, "share", file))
		}
		labtest.Need(t)
		p := prepare(t, nil, "query", "--target=lab", "--ports=4", "--lab-link=direct")
		p.Path, p.Env = prefix+"/bin/ibstress", withoutLibrary(t, p.Env)
		p.exits(0)
	}
	for _, prefix := range []string{fromDeb + "/usr", fromTar, fromSource} {
		installed := prefix + "/bin/ibstress"
		if got := tool(t, t.TempDir(), installed, "--version"); !strings.HasSuffix(got, commit) {
			t.Errorf("%s, want %s", got, commit)
		}
		if got := tool(t, t.TempDir(), installed, "mcm-rereg", "--target", "model", "--ports", "512"); !strings.Contains(got, "512 of 512 ports") {
			t.Error(got)
		}
		runsProfiles(t, installed)
	}
}

// runsProfiles runs every shipped profile side by side, each briefly and on a simulated target.
func runsProfiles(t *testing.T, installed string) {
	var running []*process
	for _, name := range profiles.Names() {
		args := []string{"run", name, "--target", "model", "--ports", "32", "--rounds", "1", "--duration", "100ms"}
		if source, _ := profiles.Source(name); strings.Contains(source, `kind = "hbl"`) {
			args = []string{"run", name, "--target", "sim", "--duration", "100ms"}
		} else if strings.Contains(source, "[[phase.event]]") {
			args = []string{"run", "--show", name} // events need a lab
		}
		p := prepare(t, nil, args...)
		p.Path = installed
		if err := p.Start(); err != nil {
			t.Fatal(err)
		}
		running = append(running, p)
	}
	for _, p := range running {
		if p.exits(0); p.Args[2] == "--show" {
			p.says("[[phase.event]]")
		} else {
			p.says(p.Args[2] + " on ")
		}
	}
}

func TestManualAndCompletionsKnowEveryFlag(t *testing.T) {
	manual := strings.NewReplacer(`\-`, "-", `\&`, "").Replace(ibstress(t, nil, 0, "man").stdout.String())
	for name, text := range map[string]string{"man": manual, "bash": bashScript(), "zsh": zshScript(), "fish": strings.ReplaceAll(fishScript(), "-l ", "--")} {
		for _, c := range commands {
			if !strings.Contains(text, c.name) {
				t.Errorf("%s lacks %s", name, c.name)
			}
			for _, o := range c.options() {
				if !strings.Contains(text, "--"+o.Name) {
					t.Errorf("%s lacks %s --%s", name, c.name, o.Name)
				}
			}
		}
	}
	ibstress(t, nil, 2, "completion", "csh").says("bash|zsh|fish")
}

func TestBashCompletes(t *testing.T) {
	for line, want := range map[string]string{"mcm-rer": "mcm-rereg", "compare a --max": "--max-regress", "compare a": ""} {
		script := `source <("$0" completion bash); COMP_WORDS=(ibstress $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _ibstress; echo "${COMPREPLY[@]}"`
		if got := tool(t, ".", "bash", "-c", script, program, line); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}
