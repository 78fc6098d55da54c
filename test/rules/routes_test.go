package rules_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// literalRoute finds a route under /v1/ whose whole pattern is written out where it is mounted.
var literalRoute = regexp.MustCompile(`\.Handle(?:Func)?\("(?:([A-Z]+) )?(/v1/[^"]*[^"/])",`)

func TestRoutesAreDescribed(t *testing.T) {
	var api struct {
		Paths map[string]map[string]json.RawMessage
	}
	project := os.DirFS("../..")
	text, err := fs.ReadFile(project, "docs/openapi.json")
	if err != nil || json.Unmarshal(text, &api) != nil {
		t.Fatal("docs/openapi.json cannot be read: ", err)
	}
	found := 0
	for _, folder := range []string{"cmd", "commands", "projections", "workers"} {
		err := fs.WalkDir(project, folder, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(project, name)
			for _, match := range literalRoute.FindAllStringSubmatch(string(source), -1) {
				method, path := strings.ToLower(match[1]), match[2]
				// The console's own routes are no part of the API.
				if found++; !strings.HasPrefix(path, "/v1/console/") && (api.Paths[path] == nil || method != "" && api.Paths[path][method] == nil) {
					t.Errorf("%s mounts %s; add it to cmd/roost/internal/apidoc/routes.go, and run `make generate`", name, path)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if found == 0 {
		t.Error("no route was found")
	}
}
