package image

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/sys/safetar"
)

func digestOfFile(ctx context.Context, path string) (oci.Hash, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return oci.Hash{}, errors.Join(err, errors.New("it is not a file"))
	}
	file, err := os.Open(path)
	if err != nil {
		return oci.Hash{}, err
	}
	digest, _, err := oci.SHA256(safetar.ContextReader(ctx, file))
	return digest, errors.Join(err, file.Close())
}

// splitTag reads FILE:TAG, unless a file has that whole name.
func splitTag(text string) (path, tag string) {
	at := strings.LastIndexByte(text, ':')
	if _, err := os.Stat(text); err == nil || at < strings.LastIndexByte(text, '/') {
		return text, ""
	}
	return text[:at], text[at+1:]
}

// resolveTarball makes a tag part of the digest, since each image of a file is kept on its own.
func resolveTarball(ctx context.Context, text string) (oci.Hash, error) {
	path, tag := splitTag(text)
	digest, err := digestOfFile(ctx, path)
	if err == nil && tag != "" {
		digest, _, err = oci.SHA256(strings.NewReader(digest.String() + ":" + tag))
	}
	return digest, err
}

// openTarball takes what `docker save` writes and an archived layout, gzipped or not.
func openTarball(ctx context.Context, text string, digest oci.Hash, scratch string) (oci.Image, error) {
	actual, err := resolveTarball(ctx, text)
	if err != nil {
		return nil, err
	}
	if actual != digest {
		return nil, fmt.Errorf("the file %w, %s", ErrDamaged, digest)
	}
	path, tag := splitTag(text)
	if path, err = gunzipped(ctx, path, scratch); err != nil {
		return nil, err
	}
	opener := func() (io.ReadCloser, error) { return os.Open(path) }
	if manifest, err := tarball.LoadManifest(opener); err == nil {
		return openSaved(opener, manifest, tag)
	}
	from, err := opener()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(scratch, "layout")
	if err := errors.Join(os.Mkdir(dir, 0o700), applyLayer(ctx, from, dir, nil), from.Close()); err != nil {
		return nil, fmt.Errorf("it is neither what `docker save` writes nor an archived OCI layout: %w", err)
	}
	if digest, err = resolveInLayout(dir, tag); err != nil {
		return nil, err
	}
	return openInLayout(dir, digest)
}

func openSaved(opener tarball.Opener, manifest tarball.Manifest, tag string) (oci.Image, error) {
	if tag == "" {
		return tarball.Image(opener, nil)
	}
	var tags []string
	for _, image := range manifest {
		tags = append(tags, image.RepoTags...)
	}
	at := slices.IndexFunc(tags, func(named string) bool { return hasTag(named, tag) })
	if at < 0 {
		return nil, fmt.Errorf("it has no tag %s; %s", apierr.Quote(tag), apierr.Suggest(tag, tags))
	}
	chosen, err := name.NewTag(tags[at])
	if err != nil {
		return nil, err
	}
	return tarball.Image(opener, &chosen)
}

// gunzipped returns the path of the plain archive. A gzipped one is written to scratch once, since each layer opens it again.
func gunzipped(ctx context.Context, path, scratch string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // it was only read
	buffered := bufio.NewReader(file)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		return path, nil
	}
	from, err := gzip.NewReader(buffered)
	if err != nil {
		return "", err
	}
	plain, err := os.OpenFile(filepath.Join(scratch, "archive.tar"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(plain, safetar.ContextReader(ctx, from))
	return plain.Name(), errors.Join(err, plain.Close())
}
