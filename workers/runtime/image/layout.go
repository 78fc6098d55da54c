package image

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/roost/roost/proto/apierr"
)

// tagAnnotation names an image in a layout's index.
const tagAnnotation = "org.opencontainers.image.ref.name"

func resolveInLayout(dir, tag string) (oci.Hash, error) {
	text, err := os.ReadFile(filepath.Join(dir, "index.json"))
	if err != nil {
		return oci.Hash{}, fmt.Errorf("it is not an OCI layout: %w", err)
	}
	index, err := oci.ParseIndexManifest(bytes.NewReader(text))
	if err != nil {
		return oci.Hash{}, fmt.Errorf("its index.json cannot be read: %w", err)
	}
	var (
		tags    []string
		fitting []oci.Hash
		foreign bool
	)
	for _, entry := range index.Manifests {
		named := entry.Annotations[tagAnnotation]
		tags = append(tags, named)
		switch {
		case tag != "" && !hasTag(named, tag), slices.Contains(fitting, entry.Digest):
		case fitsPlatform(entry):
			fitting = append(fitting, entry.Digest)
		default:
			foreign = true
		}
	}
	switch {
	case len(fitting) == 1 || len(fitting) > 1 && tag != "":
		return fitting[0], nil
	case len(fitting) == 0 && foreign:
		return oci.Hash{}, fmt.Errorf("it has nothing for %s", platform)
	case tag == "":
		return oci.Hash{}, fmt.Errorf("it holds %d images, tagged %q, and not just one", len(fitting), tags)
	}
	return oci.Hash{}, fmt.Errorf("it has no tag %s; %s", apierr.Quote(tag), apierr.Suggest(tag, tags))
}

func fitsPlatform(entry oci.Descriptor) bool {
	return entry.Platform == nil || entry.Platform.Satisfies(platform)
}

// hasTag accepts a name that is a tag alone, or a whole reference.
func hasTag(name, tag string) bool { return name == tag || strings.HasSuffix(name, ":"+tag) }

// openInLayout goes by digests alone, so that a tag may move on.
func openInLayout(dir string, digest oci.Hash) (oci.Image, error) {
	const maxDepth = 4
	for range maxDepth {
		text, err := layout.Path(dir).Bytes(digest)
		if err == nil {
			err = check("its manifest", text, digest)
		}
		if err != nil {
			return nil, err
		}
		index, err := oci.ParseIndexManifest(bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		if len(index.Manifests) == 0 {
			manifest, err := oci.ParseManifest(bytes.NewReader(text))
			if err != nil {
				return nil, err
			}
			return partial.CompressedToImage(layoutImage{layout.Path(dir), text, manifest})
		}
		at := slices.IndexFunc(index.Manifests, fitsPlatform)
		if at < 0 {
			return nil, fmt.Errorf("it has nothing for %s", platform)
		}
		digest = index.Manifests[at].Digest
	}
	return nil, fmt.Errorf("its indexes are nested more than %d deep", maxDepth)
}

// layoutImage is an image that the layout's index need not list.
type layoutImage struct {
	dir      layout.Path
	raw      []byte
	manifest *oci.Manifest
}

func (i layoutImage) RawManifest() ([]byte, error)        { return i.raw, nil }
func (i layoutImage) RawConfigFile() ([]byte, error)      { return i.dir.Bytes(i.manifest.Config.Digest) }
func (i layoutImage) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func (i layoutImage) LayerByDigest(digest oci.Hash) (partial.CompressedLayer, error) {
	at := slices.IndexFunc(i.manifest.Layers, func(layer oci.Descriptor) bool { return layer.Digest == digest })
	if at < 0 {
		return nil, fmt.Errorf("it has no layer %s", digest)
	}
	return layoutLayer{i.dir, i.manifest.Layers[at]}, nil
}

type layoutLayer struct {
	dir        layout.Path
	descriptor oci.Descriptor
}

func (l layoutLayer) Digest() (oci.Hash, error)           { return l.descriptor.Digest, nil }
func (l layoutLayer) Compressed() (io.ReadCloser, error)  { return l.dir.Blob(l.descriptor.Digest) }
func (l layoutLayer) Size() (int64, error)                { return l.descriptor.Size, nil }
func (l layoutLayer) MediaType() (types.MediaType, error) { return l.descriptor.MediaType, nil }
