package docs_test

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

// command is one of the CLI's, as its help describes it.
type command struct {
	// path is what a user types, and names has the last word of that with its aliases.
	path         string
	names, flags []string
	children     []command
}

var (
	helpChild   = regexp.MustCompile(`(?m)^  ([a-z-]+) `)
	helpAliases = regexp.MustCompile(`\nAliases:\n  (.+)`)
	helpFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
)

func describe(t *testing.T, path ...string) command {
	t.Helper()
	run := exec.CommandContext(t.Context(), filepath.Join(*bin, "roost"), slices.Concat(path[1:], []string{"--help"})...)
	run.Env = harness.Environment()
	output, err := run.Output()
	must(t, err)
	help, c := string(output), command{path: strings.Join(path, " "), names: []string{path[len(path)-1]}}
	if aliases := helpAliases.FindStringSubmatch(help); aliases != nil {
		c.names = strings.Split(aliases[1], ", ")
	}
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, flag := range helpFlag.FindAllStringSubmatch(flags, -1) {
		c.flags = append(c.flags, flag[1:]...)
	}
	_, children, _ := strings.Cut(help, "\nAvailable Commands:\n")
	children, _, _ = strings.Cut(children, "\n\n")
	for _, child := range helpChild.FindAllStringSubmatch(children, -1) {
		c.children = append(c.children, describe(t, slices.Concat(path, child[1:])...))
	}
	return c
}

func (c command) all() []command {
	all := []command{c}
	for _, child := range c.children {
		all = append(all, child.all()...)
	}
	return all
}

var (
	quoted      = regexp.MustCompile(`'[^']*'|"[^"$]*"| #.*`)
	alternative = regexp.MustCompile(`\\\|[a-z]+`)
	invocation  = regexp.MustCompile(`(?:^|[ (])roost ((?:\\\||[^|;&)])+)`)
	flagWord    = regexp.MustCompile(`^--?[a-zA-Z][\w-]*`)
	plainWord   = regexp.MustCompile(`^[a-z]+$`)
)

// check takes what follows `roost`, which may be a synopsis.
func (c command) check(words []string) error {
	for i := 0; i < len(words) && words[i] != "--"; i++ {
		word := strings.Trim(words[i], "[]")
		if flag := flagWord.FindString(word); flag != "" {
			if !slices.Contains(c.flags, flag) {
				return fmt.Errorf("%s has no flag %s", c.names[0], flag)
			}
			if len(c.children) > 0 {
				i++ // its value
			}
		} else if len(c.children) > 0 && plainWord.MatchString(word) {
			at := slices.IndexFunc(c.children, func(child command) bool { return slices.Contains(child.names, word) })
			if at < 0 {
				return fmt.Errorf("%s has no command %s", c.names[0], word)
			}
			c = c.children[at]
		}
	}
	return nil
}

// othersFlags are those of Boskos, of the nats CLI and of the tests.
var othersFlags = map[string][]string{
	"boskos":  {"--storage", "--username", "--password-file"},
	"api":     {"--no-templates"},
	"testing": {"-rapid", "-scale", "-seed", "-seeds", "-run", "-agent", "-v"},
}

// This covers the blocks that cannot be run, and the prose.
func TestTheManualAndTheCLIAgree(t *testing.T) {
	needBinary(t)
	roost := describe(t, "roost")
	var flags []string
	for _, c := range roost.all() {
		flags = append(flags, c.flags...)
	}
	for _, p := range pages(t) {
		for _, code := range p.code() {
			plain := quoted.ReplaceAllString(alternative.ReplaceAllString(strings.ReplaceAll(code, "<kind>", "actor"), ""), "_")
			for _, found := range invocation.FindAllStringSubmatch(plain, -1) {
				if err := roost.check(strings.Fields(found[1])); err != nil {
					t.Errorf("%s: `%s`: %v", p.path, code, err)
				}
			}
			flag := flagWord.FindString(code)
			if flag != "" && !strings.Contains(code, "…") && !slices.Contains(flags, flag) && !slices.Contains(othersFlags[p.name()], flag) {
				t.Errorf("%s: no command has the flag %s", p.path, flag)
			}
		}
	}
}

// writeReference returns the pages that `roost api reference` writes for a user, by file name.
func writeReference(t *testing.T, user string) map[string]string {
	t.Helper()
	dir := t.TempDir()
	run := exec.CommandContext(t.Context(), filepath.Join(*bin, "roost"), "api", "reference", dir)
	run.Env = harness.Environment("USER="+user, "HOME="+filepath.Join(dir, user), "XDG_STATE_HOME=")
	must(t, run.Run())
	paths, err := filepath.Glob(filepath.Join(dir, "*.md"))
	must(t, err)
	written := map[string]string{}
	for _, path := range paths {
		written[filepath.Base(path)] = read(t, path)
	}
	return written
}

func TestTheReferenceHasEveryCommandAndNothingOfTheMachine(t *testing.T) {
	needBinary(t)
	written := writeReference(t, "ann")
	if !maps.Equal(written, writeReference(t, "bob")) {
		t.Error("the reference depends on the user")
	}
	section := func(path string) string {
		_, text, _ := strings.Cut(written["cli.md"], "# "+path+"\n")
		text, _, _ = strings.Cut(text, "\n##")
		return text
	}
	if !strings.Contains(section("roost worker run"), "| `--name string` |  |") {
		t.Error("the reference has this host's name as a worker's default")
	}
	for _, c := range describe(t, "roost").all() {
		// These are cobra's own.
		if c.path == "roost help" || strings.HasPrefix(c.path, "roost completion ") {
			continue
		}
		text := section(c.path)
		if text == "" {
			t.Errorf("the reference lacks %s", c.path)
		}
		for _, flag := range c.flags {
			if flag != "-h" && flag != "--help" && !strings.Contains(text+section("roost"), flag) {
				t.Errorf("the reference lacks the flag %s of %s", flag, c.path)
			}
		}
	}
}
