// Package image finds OCI images in registries, layouts and tarballs, checks them against
// their digests, and keeps them unpacked. A server only resolves references to digests;
// a worker also has a Store.
package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

// Sources is how images are reached.
type Sources struct {
	// AuthFile is in the format of Docker's config.json. Empty means that file itself, if there is one.
	AuthFile string
}

var platform = oci.Platform{OS: "linux", Architecture: runtime.GOARCH}

// Resolve returns the digest that a reference means now: that of a registry's or a
// layout's manifest, or of a tarball's bytes. Pull is nil for an image of the operator's.
func (s Sources) Resolve(ctx context.Context, reference string, pull *v1.ImagePull) (string, error) {
	digest, err := s.resolve(ctx, reference, pull)
	if err != nil {
		return "", describe(reference, pull, err)
	}
	return digest.String(), nil
}

func (s Sources) resolve(ctx context.Context, reference string, pull *v1.ImagePull) (oci.Hash, error) {
	image, err := parse(reference, pull)
	switch {
	case err != nil:
		return oci.Hash{}, err
	case image.Source == sandboxes.Layout:
		return resolveInLayout(image.Name, image.Tag)
	case image.Source == sandboxes.Tarball:
		return resolveTarball(ctx, image.Name)
	}
	parsed, err := name.ParseReference(image.Name)
	if err != nil {
		return oci.Hash{}, err
	}
	found, err := remote.Get(parsed, s.options(ctx, pull)...)
	if err != nil {
		return oci.Hash{}, fromRegistry(err)
	}
	return found.Digest, nil
}

// open may fill scratch, which the caller removes.
func (s Sources) open(ctx context.Context, reference string, digest oci.Hash, pull *v1.ImagePull, scratch string) (oci.Image, error) {
	image, err := parse(reference, pull)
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
	found, err := remote.Image(parsed.Context().Digest(digest.String()), s.options(ctx, pull)...) // it checks manifests by itself
	return found, fromRegistry(err)
}

func (s Sources) options(ctx context.Context, pull *v1.ImagePull) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithAuthFromKeychain(s.keychain(pull)),
		remote.WithTransport(pullTransport{pull}), remote.WithPlatform(platform),
		// The callers retry, with jitter, and hold no lock while they wait.
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}), remote.WithRetryPredicate(func(error) bool { return false }),
		remote.WithRetryStatusCodes(),
	}
}

// parse refuses a restricted pull any source but a registry, since a tenant may have lost its trust since it named the image.
func parse(reference string, pull *v1.ImagePull) (sandboxes.Image, error) {
	image, err := sandboxes.ParseImage(reference)
	if err == nil && pull.GetRestricted() && image.Source != sandboxes.Registry {
		err = errors.New("a tenant that is not trusted can use only images from a registry")
	}
	return image, err
}

func check(what string, text []byte, digest oci.Hash) error {
	if actual, _, err := oci.SHA256(bytes.NewReader(text)); err != nil || actual != digest {
		return fmt.Errorf("%s %w, %s", what, ErrDamaged, digest)
	}
	return nil
}
