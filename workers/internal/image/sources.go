// Package image finds OCI images in registries, layouts and tarballs, checks them against
// their digests, and keeps them unpacked on a worker.
package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/roost/roost/proto/sandboxes"
)

var (
	// ErrUnavailable marks a failure that may pass.
	ErrUnavailable = errors.New("the registry is not available")
	// ErrDamaged marks an image whose bytes are not those that were pinned.
	ErrDamaged = errors.New("does not match its digest")
)

// Sources is how images are reached.
type Sources struct {
	// AuthFile is in the format of Docker's config.json. Empty means that file itself, if there is one.
	AuthFile string
}

var platform = oci.Platform{OS: "linux", Architecture: runtime.GOARCH}

// Resolve returns the digest that a reference means now: that of a registry's or a
// layout's manifest, or of a tarball's bytes.
func (s Sources) Resolve(ctx context.Context, reference string) (string, error) {
	digest, err := s.resolve(ctx, reference)
	if err != nil {
		return "", describe(reference, err)
	}
	return digest.String(), nil
}

func (s Sources) resolve(ctx context.Context, reference string) (oci.Hash, error) {
	image, err := sandboxes.ParseImage(reference)
	switch {
	case err != nil:
		return oci.Hash{}, err
	case image.Source == sandboxes.Layout:
		return resolveInLayout(image.Name, image.Tag)
	case image.Source == sandboxes.Tarball:
		return digestOfFile(ctx, image.Name)
	}
	parsed, err := name.ParseReference(image.Name)
	if err != nil {
		return oci.Hash{}, err
	}
	found, err := remote.Get(parsed, s.options(ctx)...)
	if err != nil {
		return oci.Hash{}, err
	}
	return found.Digest, nil
}

// open may fill scratch, which the caller removes.
func (s Sources) open(ctx context.Context, reference string, digest oci.Hash, scratch string) (oci.Image, error) {
	image, err := sandboxes.ParseImage(reference)
	switch {
	case err != nil:
		return nil, err
	case image.Source == sandboxes.Layout:
		return openInLayout(image.Name, digest)
	case image.Source == sandboxes.Tarball:
		return openTarball(ctx, image.Name, digest, scratch)
	}
	parsed, err := name.ParseReference(image.Name)
	if err != nil {
		return nil, err
	}
	return remote.Image(parsed.Context().Digest(digest.String()), s.options(ctx)...) // it checks manifests by itself
}

func (s Sources) options(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authFile(s.AuthFile)), remote.WithPlatform(platform)}
}

func describe(reference string, err error) error {
	answer, answered := errors.AsType[*transport.Error](err)
	_, unreachable := errors.AsType[*net.OpError](err)
	switch {
	case answered && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden):
		return fmt.Errorf("image %s: the registry refuses access; check its name, and the credentials in --registry-auth: %w", reference, err)
	case answered && answer.Temporary(), !answered && unreachable, errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("image %s: %w: %w", reference, ErrUnavailable, err)
	}
	return fmt.Errorf("image %s: %w", reference, err)
}

// patient is a reader that gives up once its ctx has ended.
type patient struct {
	ctx  context.Context
	from io.Reader
}

func (p patient) Read(buffer []byte) (int, error) {
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	return p.from.Read(buffer)
}

func check(what string, text []byte, digest oci.Hash) error {
	if actual, _, err := oci.SHA256(bytes.NewReader(text)); err != nil || actual != digest {
		return fmt.Errorf("%s %w, %s", what, ErrDamaged, digest)
	}
	return nil
}
