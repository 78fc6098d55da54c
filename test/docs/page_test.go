// Package docs_test holds the manual to the product: its links resolve, the commands and flags
// that it names exist, and its examples run.
// docs/internals/testing.md says how a page marks its blocks.
package docs_test

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const top = "../.."

var bin = flag.String("bin", "", "the folder with roost and roost-counter")

func needBinary(t *testing.T) {
	t.Helper()
	if *bin == "" {
		t.Skip("`make test-docs` runs this")
	}
	t.Parallel()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

type page struct {
	// path starts at the top of the repository.
	path string
	// prose has a blank for each line of a block, so that a line's index gives its number.
	prose  []string
	blocks []block
}

// block is a fenced one.
type block struct {
	language string
	// fence is the index of its opening line.
	fence int
	lines []string
	// file and notRun come from a comment on the line before it.
	file   string
	notRun bool
	// shown is the result that the page gives for a shell block.
	shown string
}

// name picks the page's subtest, and its function in testdata/given.sh.
func (p page) name() string { return strings.TrimSuffix(filepath.Base(p.path), ".md") }

func pages(t *testing.T) (all []page) {
	t.Helper()
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md"} {
		paths, err := fs.Glob(os.DirFS(top), pattern)
		must(t, err)
		for _, path := range paths {
			all = append(all, parse(path, read(t, top+"/"+path)))
		}
	}
	return all
}

var directive = regexp.MustCompile(`^<!-- (not run|file): (.+) -->$`)

func parse(path, text string) page {
	p := page{path: path, prose: strings.Split(text, "\n")}
	for i := 0; i < len(p.prose); i++ {
		language, opens := strings.CutPrefix(p.prose[i], "```")
		if !opens {
			continue
		}
		b := block{language: language, fence: i}
		if found := directive.FindStringSubmatch(p.prose[max(i-1, 0)]); found != nil {
			b.notRun = found[1] == "not run"
			if !b.notRun {
				b.file = found[2]
			}
		}
		for i++; i < len(p.prose)-1 && p.prose[i] != "```"; i++ {
			b.lines = append(b.lines, p.prose[i])
		}
		clear(p.prose[b.fence : i+1])
		p.add(b)
	}
	return p
}

// add takes plain text or JSON right after a shell block for its result.
func (p *page) add(b block) {
	if len(p.blocks) > 0 && (b.language == "" || b.language == "json") {
		if last := &p.blocks[len(p.blocks)-1]; last.language == "sh" && last.end()+2 == b.fence {
			last.shown = strings.Join(b.lines, "\n")
			return
		}
	}
	p.blocks = append(p.blocks, b)
}

// end is the index of its closing line.
func (b block) end() int { return b.fence + len(b.lines) + 1 }

var codeSpan = regexp.MustCompile("`([^`]+)`")

// code returns the lines of shell blocks and the spans of code in the prose.
func (p page) code() (all []string) {
	for _, b := range p.blocks {
		if b.language == "sh" {
			all = append(all, strings.Split(strings.ReplaceAll(strings.Join(b.lines, "\n"), "\\\n", " "), "\n")...)
		}
	}
	for _, span := range codeSpan.FindAllStringSubmatch(strings.Join(p.prose, " "), -1) {
		all = append(all, span[1])
	}
	return all
}
