package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	oci "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roost/roost/workers/internal/disk"
)

// unpack fills an empty directory. After an error nothing in it may be used.
func unpack(ctx context.Context, image oci.Image, root string) (*oci.Config, error) {
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	raw, unread := image.RawConfigFile()
	manifest, err := image.Manifest()
	if err = errors.Join(unread, err); err == nil {
		err = check("its configuration", raw, manifest.Config.Digest)
	}
	if err != nil {
		return nil, err
	}
	if made := config.Platform(); made != nil && made.Architecture != "" && !made.Satisfies(platform) {
		return nil, fmt.Errorf("it is for %s, and the worker is %s", made, platform)
	}
	layers, err := image.Layers()
	if err == nil && len(layers) != len(config.RootFS.DiffIDs) {
		err = fmt.Errorf("it has %d layers, and its configuration names %d", len(layers), len(config.RootFS.DiffIDs))
	}
	for i := 0; i < len(layers) && err == nil; i++ {
		if err = unpackLayer(ctx, layers[i], config.RootFS.DiffIDs[i], root); err != nil {
			err = fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return &config.Config, err
}

func unpackLayer(ctx context.Context, layer oci.Layer, digest oci.Hash, root string) error {
	content, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }() // it was only read
	sum := sha256.New()
	from := io.TeeReader(patient{ctx, content}, sum)
	unapplied := applyLayer(tar.NewReader(from), root)
	// Damage explains a failure to unpack, so the digest is judged first.
	_, unread := io.Copy(io.Discard, from)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case unread != nil:
		return fmt.Errorf("it is cut short, or %w, %s: %w", ErrDamaged, digest, unread)
	case fmt.Sprintf("sha256:%x", sum.Sum(nil)) != digest.String():
		return fmt.Errorf("it %w, %s", ErrDamaged, digest)
	}
	return unapplied
}

const (
	whiteout       = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// applyLayer takes links as a program inside root would, so nothing is written outside it.
func applyLayer(entries *tar.Reader, root string) error {
	own := map[string]bool{} // what this layer has written, which its whiteouts spare
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		target, err := inside(root, header.Name)
		switch dir, base := filepath.Split(target); {
		case err != nil || target == root:
		case base == opaqueWhiteout:
			err = removeOlder(dir, own)
		case strings.HasPrefix(base, whiteout):
			if name := base[len(whiteout):]; strings.Trim(name, ".") != "" {
				err = disk.RemoveAll(dir + name)
			}
		default:
			for name := target; len(name) > len(root) && !own[name]; name = filepath.Dir(name) {
				own[name] = true
			}
			err = create(root, target, header, entries)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

// inside resolves all of a name but its last part.
func inside(root, name string) (string, error) {
	dir, base := path.Split(path.Clean("/" + name))
	parent, err := securejoin.SecureJoin(root, dir)
	return filepath.Join(parent, base), err
}

func removeOlder(dir string, own map[string]bool) (err error) {
	entries, _ := os.ReadDir(dir) // then there is nothing older
	for _, entry := range entries {
		if name := filepath.Join(dir, entry.Name()); !own[name] {
			err = errors.Join(err, disk.RemoveAll(name))
		} else if entry.IsDir() {
			err = errors.Join(err, removeOlder(name, own))
		}
	}
	return err
}

// create leaves out devices and pipes, since a sandbox has its own /dev.
func create(root, target string, header *tar.Header, content io.Reader) (err error) {
	if existing, err := os.Lstat(target); err == nil && (!existing.IsDir() || header.Typeflag != tar.TypeDir) {
		if err := disk.RemoveAll(target); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		err = os.MkdirAll(target, 0o755)
	case tar.TypeReg:
		err = writeFile(target, content)
	case tar.TypeSymlink:
		return errors.Join(os.Symlink(header.Linkname, target), setOwner(target, header))
	case tar.TypeLink:
		source, err := inside(root, header.Linkname)
		if err != nil {
			return err
		}
		return os.Link(source, target)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	// The owner first, since changing it clears the set-id bits.
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
	return errors.Join(setOwner(target, header), os.Chmod(target, mode), os.Chtimes(target, header.ModTime, header.ModTime))
}

func writeFile(target string, content io.Reader) error {
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func setOwner(target string, header *tar.Header) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Lchown(target, header.Uid, header.Gid)
}
