package docs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

// rows are objects by name, read without the product's own types.
type rows map[string]map[string]any

type mirrorBed struct {
	t      *testing.T
	server *harness.Server
	dir    string
	token  string
	node   *exec.Cmd
}

func (b *mirrorBed) roost(input, line string) string {
	b.t.Helper()
	var faults strings.Builder
	cli := exec.CommandContext(b.t.Context(), b.server.Binary, strings.Fields(line)...)
	cli.Env = harness.Environment("ROOST_HTTP_URL="+b.server.HTTPURL, "ROOST_TOKEN="+b.server.Token)
	cli.Stdin, cli.Stderr = strings.NewReader(input), &faults
	output, err := cli.Output()
	if err != nil {
		b.t.Fatalf("roost %s: %v\n%s", line, err, &faults)
	}
	return strings.TrimSpace(string(output))
}

func (b *mirrorBed) createActors(prefix string, count int) {
	b.t.Helper()
	var manifest strings.Builder
	for i := range count {
		fmt.Fprintf(&manifest, `{"kind":"Actor","metadata":{"name":"%s%d"},"spec":{"template":"t"}}`, prefix, i)
	}
	b.roost(manifest.String(), "apply -f -")
}

func (b *mirrorBed) start() {
	b.t.Helper()
	log, err := os.Create(filepath.Join(b.dir, "log"))
	must(b.t, err)
	b.node = exec.CommandContext(b.t.Context(), "node", "mirror.js", "default", "actor", "actors.json")
	b.node.Dir, b.node.Stdout, b.node.Stderr = b.dir, log, log
	b.node.Env = harness.Environment("ROOST_NATS_URL="+b.server.NATSURL, "ROOST_TOKEN="+b.token)
	must(b.t, b.node.Start())
	must(b.t, log.Close())
}

func (b *mirrorBed) kill() {
	b.t.Helper()
	must(b.t, b.node.Process.Kill())
	_ = b.node.Wait() // it was killed
}

// agrees waits until the table is the server's list. Lists is how often the mirror must have listed since its start.
func (b *mirrorBed) agrees(count, lists int) {
	b.t.Helper()
	var list struct{ Items []json.RawMessage }
	must(b.t, json.Unmarshal([]byte(b.roost("", "actor list -o json")), &list))
	want := rows{}
	for _, item := range list.Items {
		var named struct{ Metadata struct{ Name string } }
		var object map[string]any
		must(b.t, json.Unmarshal(item, &named))
		must(b.t, json.Unmarshal(item, &object))
		delete(object, "kind") // the CLI's addition
		want[named.Metadata.Name] = object
	}
	err := harness.Await("the table", func() (bool, error) {
		var table struct{ Rows rows }
		text, _ := os.ReadFile(filepath.Join(b.dir, "actors.json")) // it may not be there yet
		return json.Unmarshal(text, &table) == nil && maps.EqualFunc(table.Rows, want, func(a, b map[string]any) bool { return reflect.DeepEqual(a, b) }), nil
	})
	if log := read(b.t, filepath.Join(b.dir, "log")); err != nil || len(want) != count || strings.Count(log, "listed") != lists {
		b.t.Fatalf("%v; there are %d actors, and should be %d after %d lists. The mirror says:\n%s", err, len(want), count, lists, log)
	}
}

func TestTheMirrorOutlivesRestartsAndTheWindow(t *testing.T) {
	needBinary(t)
	b := &mirrorBed{t: t, dir: t.TempDir()}
	must(t, os.CopyFS(b.dir, os.DirFS(top+"/docs/examples/mirror")))
	if output, err := exec.CommandContext(t.Context(), "npm", "ci", "--prefix", b.dir, "--no-audit", "--prefer-offline").CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, output)
	}
	b.server = &harness.Server{Binary: filepath.Join(*bin, "roost"), DataDir: t.TempDir(), Flags: []string{"--change-window", "50"}}
	must(t, b.server.Start(t.Context()))
	t.Cleanup(func() { must(t, b.server.Stop()) })
	b.token = b.roost("", "token create mirror --read")
	b.roost("", "template create t -- true")
	b.createActors("a", 3)

	b.start()
	b.agrees(3, 1)
	b.roost("", "actor update a0 -l plan=pro")
	b.roost("", "actor delete a1 --yes")
	b.agrees(2, 1)

	b.kill()
	b.createActors("b", 5)
	b.start()
	b.agrees(7, 0)

	b.server.Kill()
	must(t, b.server.Start(t.Context()))
	b.roost("", "actor delete b0 --yes")
	b.agrees(6, 0)

	// More than the window, and than a page.
	b.kill()
	b.roost("", "actor delete b1 --yes")
	b.createActors("c", 1100)
	b.start()
	b.agrees(1105, 1)

	b.roost("", "token revoke mirror --yes")
	must(t, harness.Await("the mirror to give up", func() (bool, error) {
		return strings.Contains(read(t, filepath.Join(b.dir, "log")), "mirror: "), nil
	}))
	if err := b.node.Wait(); err == nil {
		t.Error("the mirror exited with 0 when its token had ended")
	}
}
