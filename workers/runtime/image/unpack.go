package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/roost/roost/proto/sys/disk"
)

// unpack fills an empty directory. After an error nothing in it may be used.
func unpack(ctx context.Context, image oci.Image, root string, room *budget) (*oci.Config, error) {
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
		if err = unpackLayer(ctx, layers[i], config.RootFS.DiffIDs[i], root, room); err != nil {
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

func unpackLayer(ctx context.Context, layer oci.Layer, digest oci.Hash, root string, room *budget) error {
	content, err := layer.Uncompressed()
	if err != nil {
		return fromRegistry(err)
	}
	defer func() { _ = content.Close() }() // it was only read
	sum := sha256.New()
	from := io.TeeReader(patient{ctx, content}, sum)
	unapplied := applyLayer(tar.NewReader(from), root, room)
	_, over := errors.AsType[*roomError](unapplied)
	_, broken := errors.AsType[*passingError](unapplied)
	if over || broken {
		return unapplied
	}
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
	// maxEntries bounds the memory that one layer's names take.
	maxEntries = 1 << 21
)

// written is the names that a layer has made, which its whiteouts spare. It holds hashes, since names can be long.
type written map[uint64]struct{}

var nameSeed = maphash.MakeSeed()

func (w written) add(name string) { w[maphash.String(nameSeed, name)] = struct{}{} }

func (w written) has(name string) bool {
	_, found := w[maphash.String(nameSeed, name)]
	return found
}

// applyLayer takes links as a program inside root would, so nothing is written outside it.
func applyLayer(entries *tar.Reader, root string, room *budget) error {
	own := written{}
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
				err = hide(dir+name, own)
			}
		default:
			if err := claim(root, target, header, own, room); err != nil {
				return err
			}
			err = create(root, target, header, entries)
		}
		if err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
}

// inside resolves all of a name but its last part.
func inside(root, name string) (string, error) {
	dir, base := path.Split(path.Clean("/" + name))
	parent, err := securejoin.SecureJoin(root, dir)
	return filepath.Join(parent, base), err
}

// claim notes an entry and the directories above it as the layer's own, and pays for them.
func claim(root, target string, header *tar.Header, own written, room *budget) error {
	size := header.Size
	if header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeSymlink {
		size = blockBytes
	}
	own.add(target)
	err := room.spend(size)
	for dir := filepath.Dir(target); err == nil && len(dir) > len(root) && !own.has(dir); dir = filepath.Dir(dir) {
		own.add(dir)
		err = room.spend(blockBytes)
	}
	if len(own) > maxEntries {
		return fmt.Errorf("it has more than %d files", maxEntries)
	}
	return err
}

// hide removes what older layers have at or under a name.
func hide(name string, own written) error {
	if !own.has(name) {
		return disk.RemoveAll(name)
	}
	if info, err := os.Lstat(name); err == nil && info.IsDir() {
		return removeOlder(name, own)
	}
	return nil
}

func removeOlder(dir string, own written) (err error) {
	entries, _ := os.ReadDir(dir) // then there is nothing older
	for _, entry := range entries {
		err = errors.Join(err, hide(filepath.Join(dir, entry.Name()), own))
	}
	return err
}

// create leaves out devices, since a sandbox has its own /dev, and named pipes: gVisor refuses to open
// a host's, and one that is there keeps a program from making its own.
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
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		err = writeFile(target, content)
	case tar.TypeSymlink:
		return errors.Join(os.Symlink(header.Linkname, target), setOwner(target, header), setTime(target, header))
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
	return errors.Join(setOwner(target, header), os.Chmod(target, mode), setTime(target, header))
}

// setTime does not use Chtimes, which follows a symbolic link and wraps around for a time after 2262.
func setTime(target string, header *tar.Header) error {
	modified, err := unix.TimeToTimespec(header.ModTime)
	if err != nil {
		return err
	}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(unix.AT_FDCWD, target, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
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
