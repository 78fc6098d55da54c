package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	oci "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roost/roost/proto/sys/safetar"
)

// unpack fills an empty directory. After an error nothing in it may be used.
func unpack(ctx context.Context, image oci.Image, root string, allowance *budget) (*oci.Config, error) {
	config, err := configOf(image)
	if err != nil {
		return nil, err
	}
	if made := config.Platform(); made != nil && made.Architecture != "" && !made.Satisfies(platform) {
		return nil, fmt.Errorf("it is for %.100s, and the worker is %s", made, platform)
	}
	layers, err := image.Layers()
	if err != nil {
		return nil, fromRegistry(err)
	}
	if len(layers) != len(config.RootFS.DiffIDs) {
		err = fmt.Errorf("it has %d layers, and its configuration names %d", len(layers), len(config.RootFS.DiffIDs))
	}
	for i := 0; i < len(layers) && err == nil; i++ {
		if err = unpackLayer(ctx, layers[i], config.RootFS.DiffIDs[i], root, allowance); err != nil {
			err = fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return &config.Config, err
}

func configOf(image oci.Image) (*oci.ConfigFile, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return nil, fromRegistry(err)
	}
	if size := manifest.Config.Size; size < 0 || size > maxDocumentBytes {
		return nil, fmt.Errorf("its configuration has %d bytes; the limit is %d MiB", size, maxDocumentBytes>>20)
	}
	raw, err := image.RawConfigFile()
	if err != nil {
		return nil, fromRegistry(err)
	}
	if err := check("its configuration", raw, manifest.Config.Digest); err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	return config, fromRegistry(err)
}

func unpackLayer(ctx context.Context, layer oci.Layer, digest oci.Hash, root string, allowance *budget) error {
	content, err := layer.Uncompressed()
	if err != nil {
		return fromRegistry(err)
	}
	defer func() { _ = content.Close() }() // it was only read
	sum := sha256.New()
	from := io.TeeReader(safetar.ContextReader(ctx, content), sum)
	applyErr := applyLayer(ctx, from, root, allowance)
	_, over := errors.AsType[*noSpaceError](applyErr)
	_, broken := errors.AsType[*transientError](applyErr)
	if over || broken {
		return applyErr
	}
	// Damage explains a failure to unpack, so the digest is checked first.
	_, readErr := io.Copy(io.Discard, from)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case readErr != nil:
		return fmt.Errorf("it is cut short, or %w, %s: %w", ErrDamaged, digest, readErr)
	case fmt.Sprintf("sha256:%x", sum.Sum(nil)) != digest.String():
		return fmt.Errorf("it %w, %s", ErrDamaged, digest)
	}
	return applyErr
}

// maxEntries bounds the memory that one layer's names take.
const maxEntries = 1 << 21

// applyLayer leaves out devices, since a sandbox has its own /dev, and named pipes: gVisor refuses to open
// a host's, and one that is there keeps a program from making its own.
func applyLayer(ctx context.Context, from io.Reader, dir string, allowance *budget) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }() // closing a directory loses no data
	err = safetar.Extract(ctx, from, root, safetar.Policy{
		Layout: safetar.Layer, MaxNames: maxEntries, KeepOwners: true, KeepModes: true, KeepTimes: true,
		Admit: func(header *tar.Header) error {
			if header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeSymlink {
				return allowance.spend(blockBytes)
			}
			return allowance.spend(header.Size)
		},
	})
	if errors.Is(err, safetar.ErrTooManyNames) {
		return fmt.Errorf("it has more than %d files", maxEntries)
	}
	return err
}
