package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const executables = "/v1/tenants/default/executables/"

// spec is an executable's. More is further fields of it, each with a comma after.
func spec(more string, command ...string) string {
	args, _ := json.Marshal(command[1:]) // strings always encode
	return fmt.Sprintf(`{%s"executablePath":%q,"args":%s}`, more, command[0], args)
}

func shell(more, script string) string { return spec(more, "sh", "-c", script) }

// awaitFlag is a line of shell that waits for a file, though not for ever.
func awaitFlag(path string) string {
	return fmt.Sprintf(`i=0; until [ -e '%s' ] || [ $((i+=1)) -gt 9000 ]; do sleep 0.01; done; `, path)
}

// execute creates an executable, and returns its status once it is RUNNING or has ended.
func (s *server) execute(name, spec string) doc {
	s.t.Helper()
	return doc(s.do("default.executable.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":%s,"wait":"80s"}`, name, spec)).at("executable.status"))
}

// submit creates an executable without waiting.
func (s *server) submit(name, spec string) {
	s.t.Helper()
	s.do("default.executable.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":%s}`, name, spec))
}

// runVerb sends a verb for an executable, and returns its status once the goal is reached.
func (s *server) runVerb(verb, name string) doc {
	s.t.Helper()
	return doc(s.do("default.executable."+verb, `{"name":"`+name+`","wait":"80s"}`).at("executable.status"))
}

func (s *server) runStatus(name string) doc {
	s.t.Helper()
	return doc(s.get(executables + name).at("status"))
}

func (s *server) awaitRun(name, path, part string) (status doc) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("%s of %s to have %s", path, name, part), func() bool {
		status = s.runStatus(name)
		return strings.Contains(status.at(path), part)
	})
	return status
}

func (s *server) awaitEnd(name string) (status doc) {
	s.t.Helper()
	await(s.t, name+" to end", func() bool {
		status = s.runStatus(name)
		return slices.Contains([]string{"FINISHED", "FAILED_TO_START", "TERMINATED", "UNKNOWN"}, status.at("state"))
	})
	return status
}

// logs has no space at either end.
func (s *server) logs(name, query string) string {
	s.t.Helper()
	return string(s.get(executables + name + "/logs?" + query))
}

// firstLine waits for it.
func (s *server) firstLine(name string) (line string) {
	s.t.Helper()
	await(s.t, name+" to print", func() bool {
		line = s.logs(name, "limit=1")
		return line != ""
	})
	return line
}

// output runs a program to its end, which must be a success.
func (s *server) output(name, spec string) string {
	s.t.Helper()
	s.submit(name, spec)
	if status := s.awaitEnd(name); status.at("exitCode") != "0" {
		s.t.Fatalf("%s: %s\n%s", name, status, s.logs(name, "source=stderr"))
	}
	return s.logs(name, "")
}

// states are those that an executable has been in.
func (s *server) states(name string) string {
	s.t.Helper()
	return strings.Join(slices.Compact(s.get("/v1/changes?after=0&kind=executable&name="+name).each("object.status.state")), " ")
}

func (s *server) runFolder(name string) string {
	s.t.Helper()
	return filepath.Join(s.DataDir, "worker", "executables", s.get(executables+name).at("metadata.uid"))
}

func (s *server) awaitGone(path string) {
	s.t.Helper()
	await(s.t, path+" to go", func() bool { return s.api(http.MethodGet, path, "").status == http.StatusNotFound })
}

// pick joins the values at several paths.
func (d doc) pick(paths ...string) string {
	values := make([]string, len(paths))
	for i, path := range paths {
		values[i] = d.at(path)
	}
	return strings.Join(values, " ")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

// serveWith is serve for a server with more in its environment.
func serveWith(t *testing.T, env []string, flags ...string) *server {
	t.Helper()
	t.Parallel()
	s := newServer(t, flags...)
	s.Env = env
	s.start()
	return s
}
