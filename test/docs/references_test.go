package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link       = regexp.MustCompile(`\]\(([^)#]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`^#+ (.+)`)
	notInSlugs = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are made as GitHub makes them.
func (p page) anchors() (all []string) {
	for _, line := range p.prose {
		if title := heading.FindStringSubmatch(line); title != nil {
			all = append(all, strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
		}
	}
	return all
}

func TestLinksResolveAndTheREADMELeadsToEveryPage(t *testing.T) {
	all, anchors := pages(t), map[string][]string{}
	for _, p := range all {
		anchors[p.path] = p.anchors()
	}
	for _, p := range all {
		for _, found := range link.FindAllStringSubmatch(strings.Join(p.prose, "\n"), -1) {
			target, anchor := p.path, found[2]
			if strings.Contains(found[1], "://") {
				continue
			} else if found[1] != "" {
				target = filepath.Join(filepath.Dir(p.path), found[1])
			}
			if _, err := os.Stat(filepath.Join(top, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.path, target)
			} else if anchor != "" && !slices.Contains(anchors[target], anchor) {
				t.Errorf("%s links to #%s, which %s does not have", p.path, anchor, target)
			}
		}
		if p.name() != "README" && !strings.Contains(read(t, top+"/README.md"), "("+p.path) {
			t.Errorf("the README has no link to %s", p.path)
		}
	}
}

// sources returns the paths of all Go files, each after a slash, and the text of the tests.
func sources(t *testing.T) (paths []string, tests string) {
	t.Helper()
	var text strings.Builder
	must(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != top && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		if strings.HasSuffix(path, ".go") {
			paths = append(paths, strings.TrimPrefix(path, top))
		}
		if strings.HasSuffix(path, "_test.go") {
			text.WriteString(read(t, path))
		}
		return err
	}))
	return paths, text.String()
}

var (
	testName    = regexp.MustCompile(`^Test[A-Z]\w+`)
	goFile      = regexp.MustCompile(`^[\w/]+\.go$`)
	sourcePath  = regexp.MustCompile(`^(cmd|commands|docs|events|projections|proto|test|workers)/[\w/.-]*$`)
	makeTargets = regexp.MustCompile(`^make((?: [a-z][a-z0-9-]*)+)`)
)

func TestTheFilesTestsAndTargetsThatAreNamedExist(t *testing.T) {
	paths, tests := sources(t)
	makefile := read(t, top+"/Makefile")
	exists := func(code string) bool {
		switch {
		case testName.MatchString(code):
			return strings.Contains(tests, "func "+testName.FindString(code)+"(")
		case goFile.MatchString(code):
			return slices.ContainsFunc(paths, func(path string) bool { return strings.HasSuffix(path, "/"+code) })
		case sourcePath.MatchString(code):
			_, err := os.Stat(filepath.Join(top, code))
			return err == nil
		case makeTargets.MatchString(code):
			targets := strings.Fields(makeTargets.FindStringSubmatch(code)[1])
			return !slices.ContainsFunc(targets, func(target string) bool { return !strings.Contains(makefile, "\n"+target+":") })
		}
		return true
	}
	for _, p := range pages(t) {
		for _, code := range p.code() {
			if !exists(code) {
				t.Errorf("%s names `%s`, which does not exist", p.path, code)
			}
		}
	}
}
