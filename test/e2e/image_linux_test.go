package e2e_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/roost/roost/test/internal/harness"
)

// layerOf takes pairs of name and content.
func layerOf(t *testing.T, files ...string) oci.Layer {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for i := 0; i < len(files); i += 2 {
		must(t, w.WriteHeader(&tar.Header{Name: files[i], Mode: 0o755, Size: int64(len(files[i+1]))}))
		_, err := io.WriteString(w, files[i+1])
		must(t, err)
	}
	must(t, w.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
	must(t, err)
	return layer
}

// guestImage runs the guest as the user app, and has its version in a file.
func guestImage(t *testing.T, version string) oci.Image {
	t.Helper()
	guest, err := os.ReadFile(program("guest"))
	must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &oci.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: oci.Config{
		Entrypoint: []string{"guest"}, Cmd: []string{"from-the-image"}, Env: []string{"PATH=/opt/bin", "COLOUR=blue", "SHAPE=round"}, WorkingDir: "/opt", User: "app",
	}})
	must(t, err)
	image, err = mutate.AppendLayers(image,
		layerOf(t, "opt/bin/guest", string(guest), "etc/passwd", "app:x:1500:1600::/home/app:/bin/sh\n", "opt/scaffold", "x"),
		layerOf(t, "opt/version", version, "opt/.wh.scaffold", ""))
	must(t, err)
	return image
}

func imageSpec(image, more string) string {
	return fmt.Sprintf(`{%s"executionType":"SANDBOX","sandbox":{"image":%q}}`, more, image)
}

func digestOf(t *testing.T, image oci.Image) string {
	t.Helper()
	digest, err := image.Digest()
	must(t, err)
	return digest.String()
}

func TestImageFromARegistry(t *testing.T) {
	gvisor, store := runsc(t), registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "robot" || password != "s3cret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(hub.Close)
	reference := harness.Addr(hub.URL) + "/team/guest:latest"
	credentials := func(password string) string {
		return fmt.Sprintf("\ufeff{\"auths\":\r\n{%q:{\"username\":\"robot\",\"password\":%q}}}\r\n", harness.Addr(hub.URL), password)
	}
	auth := writeFile(t, "auth.json", credentials("wrong"))
	s := serveWorkers(t, "--registry-auth", auth)
	s.worker("east", "--runsc", gvisor, "--registry-auth", auth)
	push := func(image oci.Image) {
		tag, err := name.NewTag(reference)
		must(t, err)
		must(t, remote.Write(tag, image, remote.WithAuth(&authn.Basic{Username: "robot", Password: "s3cret"})))
	}
	first := guestImage(t, "first")
	push(first)

	contains(t, s.prepared("a", "", imageSpec(reference, `"env":[{"name":"SHAPE","value":"square"}],`)).at("error.message"), "refuses access", "--registry-auth")
	contains(t, s.request("roost.cmd.default.actor.create", createBody("a", "a")).at("error.message"), "is FAILED", "refuses access")
	must(t, os.WriteFile(auth, []byte(credentials("s3cret")), 0o600))
	equal(t, s.do("default.template.prepare", `{"name":"a","wait":"80s"}`).at("template.status.imageDigest"), digestOf(t, first))
	s.do("default.actor.create", createBody("a", "a"))

	seen := s.route("a", "/").body
	equal(t, seen.pick("Args.0", "Dir"), "from-the-image /opt")
	contains(t, seen.at("Env"), "COLOUR=blue", "SHAPE=square", "HOME=/home/app")
	equal(t, s.ask("a", "user", "")+s.ask("a", "write", "/data/file")+s.ask("a", "name", "")+s.ask("a", "add", ""), "1500:1600writtena1")
	contains(t, s.ask("a", "read", "/opt/scaffold")+s.ask("a", "read", "/usr/bin/env"), "scaffold: no such file", "env: no such file")

	// The tag moves on, and a worker that has never seen the image still gets the pinned one.
	push(guestImage(t, "second"))
	s.worker("west", "--runsc", gvisor, "--registry-auth", auth)
	s.reach("suspend", "a")
	s.pin("a", "west")
	equal(t, s.ask("a", "add", "")+s.ask("a", "read", "/opt/version")+s.ask("a", "read", "/data/file"), "2firstwritten")
	s.sandboxed("", imageSpec(reference, `"args":["own"],`), "b")
	equal(t, s.ask("b", "read", "/opt/version")+s.route("b", "/").body.at("Args"), `second["own"]`)

	hub.Close()
	s.reach("suspend", "a")
	equal(t, s.ask("a", "add", ""), "3")
	if strings.Contains(s.Log()+string(s.get("/v1/tenants/default/templates/a/history")), "s3cret") {
		t.Fatal("the password is in a log")
	}
}

func TestImagesFromFiles(t *testing.T) {
	s := serveSandboxes(t)
	dir, image := t.TempDir(), guestImage(t, "first")
	written, err := layout.Write(filepath.Join(dir, "a layout"), empty.Index)
	must(t, err)
	must(t, written.AppendImage(image, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": "v1"})))
	must(t, tarball.WriteToFile(filepath.Join(dir, "saved.tar"), name.MustParseReference("guest:v1"), image))
	contains(t, s.prepared("typo", "", imageSpec("oci:"+dir+"/a layout:v2", "")).at("error.message"), `no tag "v2"`)

	// Both are pinned, and then damaged before a worker has taken them in.
	layers, err := image.Layers()
	must(t, err)
	damaged, err := layers[1].Digest()
	must(t, err)
	for actor, c := range map[string]struct{ reference, file string }{
		"layout":  {"oci:" + dir + "/a layout:v1", filepath.Join(dir, "a layout/blobs/sha256", damaged.Hex)},
		"tarball": {"tar:" + dir + "/saved.tar", filepath.Join(dir, "saved.tar")},
	} {
		s.sandboxed("", imageSpec(c.reference, ""), actor)
		flip(t, []string{c.file})
		contains(t, s.actorVerb("resume", actor).at("error.message"), "does not match its digest")
		flip(t, []string{c.file})
		equal(t, s.ask(actor, "read", "/opt/version"), "first")
	}
	equal(t, s.execute("job", imageSpec("oci:"+dir+"/a layout", `"args":["-exists","version"],`)).at("imageDigest"), digestOf(t, image))
	equal(t, s.awaitEnd("job").pick("state", "exitCode"), "FINISHED 0")
}

func TestDirectoryAsRoot(t *testing.T) {
	s := serveSandboxes(t)
	root := filepath.Join(t.TempDir(), "a, root:dir")
	must(t, os.Mkdir(root, 0o755))
	must(t, os.WriteFile(filepath.Join(root, "motto"), []byte("roost"), 0o600))
	s.sandboxed("", spec(boxed(fmt.Sprintf(`"rootDirectory":%q,`, root)), "/guest"), "a")
	equal(t, s.ask("a", "read", "/motto")+s.ask("a", "write", "/motto"), "roostwritten")
	s.reach("suspend", "a")
	equal(t, s.ask("a", "read", "/motto"), "written")
	entries, err := os.ReadDir(root)
	must(t, err)
	kept, err := os.ReadFile(filepath.Join(root, "motto"))
	must(t, err)
	equal(t, fmt.Sprint(len(entries), string(kept)), "1roost")
}
