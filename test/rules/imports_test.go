// Package rules_test holds the house rules: the top level, and who may import whom.
package rules_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/roost/roost/"

var mayImport = map[string][]string{
	"proto":       {"proto"},
	"events":      {"proto", "events"},
	"projections": {"proto", "events", "projections"},
	"commands":    {"proto", "events", "projections", "commands"},
	"workers":     {"proto", "events", "projections", "commands", "workers"},
	"cmd":         {"proto", "events", "projections", "commands", "workers", "cmd"},
	"test":        {"proto", "events", "projections", "commands", "workers", "cmd", "test"},
	"docs":        {"proto", "commands"},
}

type goPackage struct {
	// Paths are relative for the module's own packages.
	path, doc     string
	imports, deps []string
}

func packages(t *testing.T) (all []goPackage) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}|{{len .CgoFiles}}|{{if .GoFiles}}{{or .Doc "none"}}{{end}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(strings.ReplaceAll(string(output), module, "./")) {
		parts := strings.SplitN(strings.TrimSpace(line), "|", 5)
		if parts[3] != "0" {
			t.Errorf("%s uses cgo", parts[0])
		}
		all = append(all, goPackage{parts[0], parts[4], strings.Fields(parts[1]), strings.Fields(parts[2])})
	}
	return all
}

func under(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

func folderOf(path string) string { return strings.Split(path, "/")[1] }

func TestImportsPointOneWay(t *testing.T) {
	for _, p := range packages(t) {
		for _, imported := range p.imports {
			if under(imported, ".") && !slices.Contains(mayImport[folderOf(p.path)], folderOf(imported)) {
				t.Errorf("%s must not import %s", p.path, imported)
			}
		}
	}
}

func TestEachPackageSaysWhatItOwns(t *testing.T) {
	for _, p := range packages(t) {
		// One that has only tests has no doc at all.
		if p.doc != "" && !strings.HasPrefix(p.doc, "Package ") && !strings.HasPrefix(p.doc, "Command ") {
			t.Errorf(`%s needs a doc comment that begins with "Package" or "Command"`, p.path)
		}
	}
}

// pure reports whether a package holds folds or decisions.
func pure(p goPackage) bool {
	decides := p.path != "./commands" && under(p.path, "./commands") && slices.Contains(p.imports, "./commands/decision")
	return decides || p.path == "./projections/views" || p.path == "./commands/decision"
}

// exempt reports whether a dependency lies in a banned folder but reaches neither the log nor the store.
func exempt(p goPackage, dep string) bool {
	if pure(p) {
		return dep == "./projections/views"
	}
	return under(p.path, "./workers") && (dep == "./events/blob" || dep == "./commands/api/respond")
}

func TestFinerRules(t *testing.T) {
	rules := []struct {
		name    string
		applies func(goPackage) bool
		// never is banned at any depth, and notDirectly only in the package's own files.
		never, notDirectly []string
	}{
		{
			"decisions and folds are pure", pure,
			[]string{"github.com/cockroachdb/pebble", "github.com/nats-io", "./projections", "./events"},
			[]string{"os", "net", "syscall", "math/rand", "crypto/rand"},
		},
		{
			"the Go client imports only proto", func(p goPackage) bool { return p.path == "./commands/client" },
			[]string{"./events", "./projections", "./commands", "./workers", "github.com/cockroachdb/pebble", "github.com/nats-io/nats-server"}, nil,
		},
		{"the worker's agent reads no views", func(p goPackage) bool { return p.path == "./workers/agent" }, []string{"./projections", "./events"}, nil},
		{"only the writer appends", func(p goPackage) bool { return under(p.path, "./workers") }, nil, []string{"./events"}},
		{"there is no Kubernetes", func(p goPackage) bool { return p.path == "./cmd/roost" }, []string{"k8s.io", "sigs.k8s.io"}, nil},
	}
	all := packages(t)
	for _, rule := range rules {
		if !slices.ContainsFunc(all, rule.applies) {
			t.Errorf("%s: the rule applies to no package", rule.name)
		}
		for _, p := range all {
			for _, dep := range p.deps {
				if exempt(p, dep) {
					continue
				}
				if rule.applies(p) && (under(dep, rule.never...) || under(dep, rule.notDirectly...) && slices.Contains(p.imports, dep)) {
					t.Errorf("%s, but %s imports %s", rule.name, p.path, dep)
				}
			}
		}
	}
}

func TestTopLevel(t *testing.T) {
	entries, err := os.ReadDir("../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		_, known := mayImport[entry.Name()]
		if name := entry.Name(); !known && name[0] != '.' && !slices.Contains([]string{"go.mod", "go.sum", "Makefile", "README.md"}, name) {
			t.Errorf("%s does not belong at the top level", name)
		}
	}
}
