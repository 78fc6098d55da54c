package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func filesOf(t *testing.T, store *Store, reference string) string {
	t.Helper()
	image, err := store.Get(t.Context(), reference, "", nil)
	if err != nil {
		return err.Error()
	}
	return filesIn(t, image.Root)
}

func TestALayoutsIndexListsPlatformsAndTags(t *testing.T) {
	written, err := layout.Write(t.TempDir(), empty.Index)
	must(t, err)
	tagged := func(tag string) layout.Option { return layout.WithAnnotations(map[string]string{tagAnnotation: tag}) }
	must(t, written.AppendImage(imageOf(t, "foreign"), tagged("v1"), layout.WithPlatform(oci.Platform{OS: "linux", Architecture: "other"})))
	must(t, written.AppendImage(imageOf(t, "native"), tagged("v1"), layout.WithPlatform(platform)))
	must(t, written.AppendImage(imageOf(t, "native"), tagged("latest")))
	for _, tag := range []string{"", ":v1", ":latest"} {
		if got := filesOf(t, &Store{Dir: t.TempDir()}, "oci:"+string(written)+tag); got != "native" {
			t.Errorf("%q gives %s", tag, got)
		}
	}
}

func TestATagChoosesInAGzippedArchive(t *testing.T) {
	var packed bytes.Buffer
	zipped, path := gzip.NewWriter(&packed), filepath.Join(t.TempDir(), "app:all.tar.gz")
	images := map[name.Reference]oci.Image{name.MustParseReference("app:v1"): imageOf(t, "one"), name.MustParseReference("app:v2"): imageOf(t, "two")}
	must(t, errors.Join(tarball.MultiRefWrite(images, zipped), zipped.Close(), os.WriteFile(path, packed.Bytes(), 0o600)))
	store := &Store{Dir: t.TempDir(), MaxBytes: 1 << 30}
	for tag, want := range map[string]string{":v1": "one", ":v2": "two", ":v3": `no tag "v3"`, "": "only a single image"} {
		if got := filesOf(t, store, "tar:"+path+tag); !strings.Contains(got, want) {
			t.Errorf("%q gives %s", tag, got)
		}
	}

	// Once it is open, the layers come from the plain copy.
	digest, err := resolveTarball(t.Context(), path+":v1")
	must(t, err)
	image, err := openTarball(t.Context(), path+":v1", digest, t.TempDir())
	must(t, errors.Join(err, os.Remove(path)))
	_, err = unpack(t.Context(), image, t.TempDir(), nil)
	must(t, err)
}

func TestASparseFileIsUnpacked(t *testing.T) {
	root := t.TempDir()
	target := filepath.Join(root, "sparse")
	must(t, create(root, target, &tar.Header{Typeflag: tar.TypeGNUSparse, Mode: 0o640}, strings.NewReader("\x00end")))
	if content, err := os.ReadFile(target); string(content) != "\x00end" {
		t.Fatalf("%q, %v", content, err)
	}
}
