package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// imageOf takes layers of entries such as "dir/", "file", "link->target" and "hard=>file".
func imageOf(t *testing.T, layers ...string) oci.Image {
	t.Helper()
	image := empty.Image
	for _, entries := range layers {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for entry := range strings.FieldsSeq(entries) {
			header := &tar.Header{Name: entry, Mode: 0o755}
			for arrow, kind := range map[string]byte{"->": tar.TypeSymlink, "=>": tar.TypeLink} {
				if name, target, found := strings.Cut(entry, arrow); found {
					header.Name, header.Linkname, header.Typeflag = name, target, kind
				}
			}
			must(t, w.WriteHeader(header))
		}
		must(t, w.Close())
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
		must(t, err)
		image, err = mutate.AppendLayers(image, layer)
		must(t, err)
	}
	return image
}

// filesIn lists all but directories.
func filesIn(t *testing.T, root string) string {
	t.Helper()
	var names []string
	must(t, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name[len(root)+1:])
		}
		return err
	}))
	return strings.Join(names, " ")
}

func TestLayers(t *testing.T) {
	for want, layers := range map[string][]string{
		"a/kept":                    {"a/kept a/gone b/deep/gone", "a/.wh.gone .wh.b"},
		"a/sub/new":                 {"a/old a/sub/old", "a/sub/new a/.wh..wh..opq"},
		"d/new own":                 {"own d/old", "own .wh.own d/new .wh.d"},
		"a b/file":                  {"a/file b", "a b/ b/file"},
		"lib usr/lib/new":           {"usr/lib/ lib->/usr/lib", "lib/new"},
		"first second":              {"first", "second=>/first"},
		"kept":                      {"kept", ".wh. .wh.. .wh..."},
		"outside/a outside/b up":    {"../outside/a up->../../..", "up/outside/b"},
		"link outside/precious top": {"link->../outside/precious top->..", "link top/outside/.wh.precious top/outside/precious"},
	} {
		dir := t.TempDir()
		root, precious := filepath.Join(dir, "root"), filepath.Join(dir, "outside", "precious")
		must(t, errors.Join(os.Mkdir(root, 0o755), os.Mkdir(filepath.Dir(precious), 0o755), os.WriteFile(precious, []byte("precious"), 0o600)))
		_, err := unpack(t.Context(), imageOf(t, layers...), root, nil)
		must(t, err)
		kept, _ := os.ReadFile(precious)
		if got := filesIn(t, root); got != want || string(kept) != "precious" || filesIn(t, filepath.Dir(precious)) != "precious" {
			t.Errorf("%q gives %q, want %q; outside is %q", layers, got, want, filesIn(t, filepath.Dir(precious)))
		}
	}
}

func layoutOf(t *testing.T, image oci.Image) string {
	t.Helper()
	written, err := layout.Write(t.TempDir(), empty.Index)
	must(t, err)
	must(t, written.AppendImage(image))
	return string(written)
}

func TestGzippedLayoutForSeveralPlatforms(t *testing.T) {
	written, err := layout.Write(t.TempDir(), empty.Index)
	must(t, err)
	must(t, written.AppendIndex(mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: imageOf(t, "foreign"), Descriptor: oci.Descriptor{Platform: &oci.Platform{OS: "linux", Architecture: "other"}}},
		mutate.IndexAddendum{Add: imageOf(t, "native"), Descriptor: oci.Descriptor{Platform: &platform}})))
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	w, path := tar.NewWriter(zipped), filepath.Join(t.TempDir(), "image.tar.gz")
	must(t, errors.Join(w.AddFS(os.DirFS(string(written))), w.Close(), zipped.Close(), os.WriteFile(path, packed.Bytes(), 0o600)))

	store := &Store{Dir: t.TempDir(), MaxBytes: 1 << 30}
	image, err := store.Get(t.Context(), "tar:"+path, "", nil)
	must(t, err)
	if got := filesIn(t, image.Root); got != "native" {
		t.Fatalf("it holds %q", got)
	}
}

func TestStoreKeepsOnlyWhatFitsOrIsInUse(t *testing.T) {
	store := &Store{Dir: t.TempDir(), MaxBytes: 1}
	get := func(file string) *Image {
		image, err := store.Get(t.Context(), "oci:"+layoutOf(t, imageOf(t, file)), "", nil)
		must(t, err)
		return image
	}
	used, released := get("used"), get("released")
	released.Release()
	newest := get("newest")
	for image, want := range map[*Image]bool{used: true, released: false, newest: true} {
		if _, err := os.Stat(image.Root); (err == nil) != want {
			t.Errorf("%s: kept should be %v: %v", image.Root, want, err)
		}
	}
}
