package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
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

// gnuSparseLayer has one file: a hole of one byte, and "end". Package tar cannot write that type, so a header is patched.
func gnuSparseLayer(t *testing.T) []byte {
	t.Helper()
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	must(t, w.WriteHeader(&tar.Header{Name: "sparse", Mode: 0o640, Size: 3, Format: tar.FormatGNU}))
	_, err := w.Write([]byte("end"))
	must(t, errors.Join(err, w.Close()))
	const checksumAt, typeAt, regionsAt, realSizeAt = 148, 156, 386, 483
	header := layer.Bytes()[:512]
	header[typeAt] = tar.TypeGNUSparse
	copy(header[regionsAt:], fmt.Sprintf("%011o\x00%011o\x00", 1, 3))
	copy(header[realSizeAt:], fmt.Sprintf("%011o\x00", 4))
	copy(header[checksumAt:], "        ")
	sum := 0
	for _, b := range header {
		sum += int(b)
	}
	copy(header[checksumAt:], fmt.Sprintf("%06o\x00 ", sum))
	return layer.Bytes()
}

func TestASparseFileIsUnpacked(t *testing.T) {
	root := t.TempDir()
	must(t, applyLayer(t.Context(), bytes.NewReader(gnuSparseLayer(t)), root, nil))
	if content, err := os.ReadFile(filepath.Join(root, "sparse")); string(content) != "\x00end" {
		t.Fatalf("%q, %v", content, err)
	}
}
