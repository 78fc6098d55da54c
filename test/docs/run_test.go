package docs_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roost/roost/test/internal/harness"
)

const (
	pageTimeout = 8 * time.Minute
	// exitSkip is how the stage says that this machine cannot run a page.
	exitSkip = 77
)

var (
	exitsWith  = regexp.MustCompile(` #.*\bexits with (\d+)`)
	prints     = regexp.MustCompile(` #.*\bprints: (.+)`)
	untilCtrlC = regexp.MustCompile(` #.*\buntil Ctrl-C`)
	// outside is what would reach beyond a page's own folder and ports.
	outside = regexp.MustCompile(`\bsudo |\bgo install |0\.0\.0\.0|s3://|/etc/|/var/`)
)

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// checked wraps a line in the function of stage.sh that checks what the line's comment promises.
func checked(line string) string {
	if code := exitsWith.FindStringSubmatch(line); code != nil {
		return "exits_with " + code[1] + " " + quote(line)
	}
	if text := prints.FindStringSubmatch(line); text != nil {
		return "prints " + quote(text[1]) + " " + quote(line)
	}
	if untilCtrlC.MatchString(line) {
		return "follows " + quote(line)
	}
	return line
}

// runs is false for a block of make's targets, which .ci/run runs.
func (b block) runs() bool {
	if b.language == "sh" {
		return !b.notRun && slices.ContainsFunc(b.lines, func(line string) bool { return !strings.HasPrefix(line, "make ") })
	}
	manifest := b.language == "yaml" && slices.ContainsFunc(b.lines, func(line string) bool { return strings.HasPrefix(line, "kind:") })
	return !b.notRun && (b.file != "" || manifest)
}

// script has each command on the line that it has in the page. A block's output goes to a file of its own.
func (p page) script() string {
	lines := make([]string, len(p.prose))
	for _, b := range p.blocks {
		if !b.runs() {
			continue
		}
		body, output := lines[b.fence+1:b.end()], fmt.Sprintf(`>"$stage/%d.out" 2>&1`, b.fence)
		copy(body, b.lines)
		switch {
		case b.file != "":
			lines[b.fence], lines[b.end()] = "tee "+quote(b.file)+" "+output+" <<'END'", "END"
		case b.language == "yaml":
			lines[b.fence], lines[b.end()] = "roost apply --dry-run -f - "+output+" <<'END'", "END"
		default:
			lines[b.fence], lines[b.end()] = "{", "} "+output
			for i, line := range body {
				body[i] = checked(line)
			}
		}
	}
	return strings.Join(lines, "\n")
}

// endsWith takes any space for any other, and … for any text.
func endsWith(output, shown string) bool {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	return regexp.MustCompile(`(^| )` + strings.ReplaceAll(regexp.QuoteMeta(squeeze(shown)), "…", ".*") + `$`).MatchString(squeeze(output))
}

// freePorts moves each default address to a free port, both in the settings and where a page spells it out.
func freePorts(t *testing.T) (env []string, moved *strings.Replacer) {
	t.Helper()
	var pairs []string
	for port, variable := range map[string]string{":4222": "ROOST_NATS_ADDR", ":7070": "ROOST_HTTP_ADDR", ":7080": "ROOST_ROUTER_ADDR", ":8080": ""} {
		addr, err := harness.FreeAddr()
		must(t, err)
		pairs = append(pairs, port, strings.TrimPrefix(addr, "127.0.0.1"))
		if variable != "" {
			env = append(env, variable+"="+addr)
		}
	}
	cluster, err := harness.NewCluster("", t.TempDir(), []string{"127.0.0.1", "127.0.0.1", "127.0.0.1"})
	must(t, err)
	return append(env, fmt.Sprintf("members=a=%s,b=%s,c=%s", cluster.Addrs[0], cluster.Addrs[1], cluster.Addrs[2])), strings.NewReplacer(pairs...)
}

// run returns the folder with the blocks' output.
func (p page) run(t *testing.T) (stage string, _ error) {
	t.Helper()
	stage = t.TempDir()
	env, moved := freePorts(t)
	root, err := filepath.Abs(top)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(stage, p.name()+".md"), []byte(moved.Replace(p.script())), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), pageTimeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "testdata/stage.sh", root, stage, p.name())
	shell.Env = harness.Environment(append(env, "PATH="+*bin+":"+os.Getenv("PATH"))...)
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, harness.Timeout
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGTERM) }
	output, err := shell.CombinedOutput()
	if shell.ProcessState.ExitCode() == exitSkip && !harness.SandboxesRequired() {
		t.Skipf("%s", output)
	}
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, output)
	}
	return stage, err
}

func (p page) check(t *testing.T) (problems []string) {
	t.Helper()
	if found := outside.FindString(p.script()); found != "" {
		return []string{fmt.Sprintf("%s has %q in a block that is not marked as not run", p.path, found)}
	}
	stage, failure := p.run(t)
	var last []byte
	for _, b := range p.blocks {
		if !b.runs() {
			continue
		}
		output, err := os.ReadFile(fmt.Sprintf("%s/%d.out", stage, b.fence))
		if err != nil && failure == nil {
			failure = fmt.Errorf("the block at line %d was not reached", b.fence+1)
		}
		if err != nil {
			break
		}
		last = output
		if b.shown != "" && !endsWith(string(output), b.shown) {
			problems = append(problems, fmt.Sprintf("%s:%d shows\n%s\nbut the output is\n%s", p.path, b.fence+1, b.shown, output))
		}
		// The nats CLI and curl exit with 0 after a refusal.
		if refusal := `"error":{`; strings.Contains(string(output), refusal) && !strings.Contains(b.shown, refusal) {
			problems = append(problems, fmt.Sprintf("%s:%d was refused:\n%s", p.path, b.fence+1, output))
		}
	}
	if failure != nil {
		problems = append(problems, fmt.Sprintf("%v\nthe last block's output:\n%s", failure, last))
	}
	return problems
}

func TestThePagesRun(t *testing.T) {
	needBinary(t)
	for _, p := range pages(t) {
		if slices.ContainsFunc(p.blocks, block.runs) {
			t.Run(p.name(), func(t *testing.T) {
				t.Parallel()
				for _, problem := range p.check(t) {
					t.Error(problem)
				}
			})
		}
	}
}

func TestAWrongPageIsCaught(t *testing.T) {
	needBinary(t)
	for text, want := range map[string]string{
		"sh\nroost actor get nobody\necho fine":               "NOT_FOUND",
		"sh\nroost actor get nobody | cat":                    "NOT_FOUND",
		"sh\nroost run -- false # exits with 3":               "exited with 1",
		"sh\necho sudo true":                                  "not marked",
		"sh\necho 1 # prints: 2":                              "printed 1",
		"sh\necho done # until Ctrl-C":                        "ended by itself",
		"sh\necho 12\n```\n\n```\n2":                          "but the output is",
		"sh\nnats req roost.cmd.default.actor.resume '{}'":    "was refused",
		"yaml\nkind: Pool\nmetadata: {name: p}\nspec: {a: 1}": "spec.a",
	} {
		if problems := strings.Join(parse("wrong.md", "```"+text+"\n```\n").check(t), "\n"); !strings.Contains(problems, want) {
			t.Errorf("%q is not in the problems of %q:\n%s", want, text, problems)
		}
	}
}
