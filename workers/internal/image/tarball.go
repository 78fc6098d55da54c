package image

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func digestOfFile(ctx context.Context, path string) (oci.Hash, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return oci.Hash{}, errors.Join(err, errors.New("it is not a file"))
	}
	file, err := os.Open(path)
	if err != nil {
		return oci.Hash{}, err
	}
	digest, _, err := oci.SHA256(patient{ctx, file})
	return digest, errors.Join(err, file.Close())
}

// openTarball takes what `docker save` writes and an archived layout, gzipped or not.
func openTarball(ctx context.Context, path string, digest oci.Hash, scratch string) (oci.Image, error) {
	actual, err := digestOfFile(ctx, path)
	if err != nil {
		return nil, err
	}
	if actual != digest {
		return nil, fmt.Errorf("the file %w, %s", ErrDamaged, digest)
	}
	opener := func() (io.ReadCloser, error) { return openMaybeGzipped(path) }
	if _, err := tarball.LoadManifest(opener); err == nil {
		return tarball.Image(opener, nil)
	}
	from, err := opener()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(applyLayer(tar.NewReader(patient{ctx, from}), scratch), from.Close()); err != nil {
		return nil, fmt.Errorf("it is neither what `docker save` writes nor an archived OCI layout: %w", err)
	}
	if digest, err = resolveInLayout(scratch, ""); err != nil {
		return nil, err
	}
	return openInLayout(scratch, digest)
}

func openMaybeGzipped(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(file)
	var from io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if from, err = gzip.NewReader(buffered); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{from, file}, nil
}
