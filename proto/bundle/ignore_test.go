package bundle

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	ignoreFiles = flag.Int("ignore-files", 300, "how many generated ignore files to compare with git")
	ignoreSeed  = flag.Uint64("ignore-seed", 1, "the seed of those files")
)

// gitTree is a git repository whose files have names that are hard to match.
type gitTree struct {
	dir   string
	files []string
	// skipped matches the ignore files on which versions of git disagree, if this is one of the others.
	skipped *regexp.Regexp
}

func newGitTree(t *testing.T) gitTree {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	tree := gitTree{dir: t.TempDir()}
	names := []string{
		"aa", "ab", "a-", "a]", "a[", "a ", " a", "a\t", "a\\", "a*", "a?", "a!", "a^", "a:", "#a", "!a", "-", "]", "A", "c", "1", " ", "\v",
		"a.log", "key1", "keyx", "Icon\r", "Icon", "é", "aé", "[a", "ba",
	}
	for _, parent := range []string{"", "a/", "b/", "a/a/", "a/b/", "b/a/b/", "abb/a/"} {
		must(t, os.MkdirAll(filepath.Join(tree.dir, parent), 0o700))
		for _, name := range names {
			must(t, os.WriteFile(filepath.Join(tree.dir, parent, name), nil, 0o600))
			tree.files = append(tree.files, parent+name)
		}
	}
	tree.git(t, "", "init", "--quiet", "--template=")
	if !tree.ignored(t, "a**/a")["aa"] {
		tree.skipped = regexp.MustCompile(`[^/*\n]\*\*`)
	}
	return tree
}

func (g gitTree) git(t *testing.T, input string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "core.ignoreCase=false", "-c", "core.excludesFile=" + os.DevNull}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Env = g.dir, strings.NewReader(input), []string{"GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.Output()
	const nothingIgnored = 1
	if cmd.ProcessState.ExitCode() != nothingIgnored {
		must(t, err)
	}
	return string(output)
}

// ignored returns the files that git leaves out for a .gitignore.
func (g gitTree) ignored(t *testing.T, text string) map[string]bool {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(g.dir, ".gitignore"), []byte(text), 0o600))
	ignoredByGit := map[string]bool{}
	for name := range strings.SplitSeq(g.git(t, strings.Join(g.files, "\x00"), "check-ignore", "--stdin", "-z"), "\x00") {
		ignoredByGit[name] = true
	}
	return ignoredByGit
}

// compare fails the test if git and Scan leave out different files.
func (g gitTree) compare(t *testing.T, text string) {
	t.Helper()
	if g.skipped != nil && g.skipped.MatchString(text) {
		return
	}
	ignoredByGit := g.ignored(t, text)
	// The last line keeps one file, since Scan refuses a folder with none.
	must(t, os.WriteFile(filepath.Join(g.dir, IgnoreFile), []byte(text+"\n!/.gitignore\n"), 0o600))
	folder, err := Scan(g.dir)
	must(t, err)
	for _, name := range g.files {
		if folder.HasFile(name) == ignoredByGit[name] {
			t.Errorf("with %q, git ignores %q: %t, but the bundle has it: %t", text, name, ignoredByGit[name], folder.HasFile(name))
			return
		}
	}
}

func TestKnownPatternsMatchAsInGit(t *testing.T) {
	tree := newGitTree(t)
	for _, text := range []string{
		"key[[:digit:]]", "Icon[\r]\n", "Icon\r\r\n", "Icon\r\n", "a[a-]", "a[]-a]", "a[!]]", "a[^a]", "[b-a]", "[a-b-c]", "[[:nope:]a]", "[[:a]", "[[:]a", "a[\\]]",
		"[a", "a\\", "a\\ ", "a\\\\ ", "a  ", " a", "a\t", "\\#a", "#a", "\\!a", "./aa", "a//aa", "/", "!", "//", "a\\/aa", "a[/]aa", "a[!x]aa", "?", "??", "[é]",
		"**", "a/**", "a/**/", "**/b", "a/**/aa", "a/***/aa", "a**/aa", "/a**", "a?**/aa", "**a", "a/**\\/aa", "*\n!*/\n!*.log", "a/\n!a/aa",
		"\ufeffaa\r\nab", "aa\n\ufeffab", "# caf\xe9\naa", "a\xc3?", "[[:space:]]", "[[:punct:]]", "[[:cntrl:]]", "[[:print:]]", "[[:upper:]]",
	} {
		tree.compare(t, text)
	}
}

func TestGeneratedPatternsMatchAsInGit(t *testing.T) {
	tree, random := newGitTree(t), rand.New(rand.NewPCG(*ignoreSeed, 0))
	tokens := []string{
		"a", "a", "a", "b", "b", "/", "/", "/", "*", "*", "*", "**", "**/", "/**", "?", "?", "[", "[", "]", "]", "[a", "b]", "[!", "[^", "-", "!", "\\", " ", "#", ":", "\t", "é",
		"[:alpha:]", "[[:digit:]]", "[:", ":]", "[a-c]", "[\r]",
	}
	for range *ignoreFiles {
		var text strings.Builder
		for range 1 + random.IntN(4) {
			for range 1 + random.IntN(6) {
				text.WriteString(tokens[random.IntN(len(tokens))])
			}
			text.WriteString([]string{"\n", "\n", "\r\n", "\n!"}[random.IntN(4)])
		}
		tree.compare(t, text.String())
	}
}

func TestAPatternWithManyStarsTakesLinearTime(t *testing.T) {
	name := strings.Repeat("a", 200)
	folder, err := Scan(folderOf(t, strings.Repeat("*a", 50)+"b\n"+strings.Repeat("**/", 50)+"b", strings.Repeat("a/", 60)+name))
	must(t, err)
	if folder.Files != 1 {
		t.Errorf("the bundle has %d files, want 1", folder.Files)
	}
}

// Such as UTF-16 without a byte-order mark, of which git would read no pattern.
func TestAnIgnoreFileWithANULIsRefused(t *testing.T) {
	if _, err := splitLines([]byte("a\x00b\x00\n\x00")); err == nil {
		t.Error("it was read")
	}
}
