package compat_test

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roost/roost/proto/kinds"
)

// A stored archive has a data directory, a backup of it, and a record of what its server answered.
const (
	storedSuffix = ".tar.gz"
	dataEntry    = "data"
	backupEntry  = "backup.tar"
	recordEntry  = "record.json"
)

type record struct {
	Position string
	// These are by the object's path in the API. Those that were deleted have only a history.
	// Past is the answer at Position, which lacks the counts that a query of the present adds.
	Objects, Past map[string]json.RawMessage
	Histories     map[string][]json.RawMessage
	// Token is one that may call the keepsake.
	Token string
}

// The keepsake is an actor that has counted to three and sleeps. Its program, which is in a bundle,
// prints a line and passes on a secret.
const (
	keepsake       = "acme/keepsake"
	keepsakeLine   = "printed by the keepsake"
	keepsakeSecret = "sealed-größe"
)

type reference struct{ Tenant, Name string }

func (r reference) path(kind kinds.Kind) string {
	if kind.Global() {
		return kind.Plural() + "/" + r.Name
	}
	return "tenants/" + r.Tenant + "/" + kind.Plural() + "/" + r.Name
}

type object struct {
	Metadata struct {
		reference
		UID, Version string
	}
}

type change struct {
	reference
	Kind          kinds.Kind
	Type          kinds.EventType
	SchemaVersion uint32
}

// objects returns all that exist, by path.
func (s server) objects() map[string]json.RawMessage {
	s.t.Helper()
	all := map[string]json.RawMessage{}
	for _, kind := range kinds.All() {
		items, _ := s.list(kind.Plural())
		for _, item := range items {
			all[parse[object](s.t, item).Metadata.path(kind)] = item
		}
	}
	return all
}

func storedPath(name string) string { return filepath.Join("testdata", name+storedSuffix) }

func storedNames(t *testing.T) []string {
	t.Helper()
	names, err := filepath.Glob(storedPath("*"))
	if err != nil || len(names) == 0 {
		t.Fatal("nothing is stored:", err)
	}
	for i, path := range names {
		names[i] = strings.TrimSuffix(filepath.Base(path), storedSuffix)
	}
	return names
}

// pack leaves out the named pipes of programs that have ended, and replaces no archive.
func pack(t *testing.T, name, dir string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeNamedPipe {
			err = os.Remove(path)
		}
		return err
	}))
	file, err := os.OpenFile(storedPath(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	must(t, err)
	zipped, err := gzip.NewWriterLevel(file, gzip.BestCompression)
	must(t, err)
	entries := tar.NewWriter(zipped)
	must(t, errors.Join(entries.AddFS(os.DirFS(dir)), entries.Close(), zipped.Close(), file.Close()))
}

func unpack(t *testing.T, name, dir string) record {
	t.Helper()
	file, err := os.Open(storedPath(name))
	must(t, err)
	defer func() { must(t, file.Close()) }()
	zipped, err := gzip.NewReader(file)
	must(t, err)
	for entries := tar.NewReader(zipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		path, mode := filepath.Join(dir, header.Name), header.FileInfo().Mode()
		switch header.Typeflag {
		case tar.TypeDir:
			must(t, os.Mkdir(path, mode.Perm()))
		case tar.TypeSymlink:
			must(t, os.Symlink(header.Linkname, path))
		default:
			content, err := io.ReadAll(entries)
			must(t, errors.Join(err, os.WriteFile(path, content, mode.Perm())))
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, recordEntry))
	must(t, err)
	return parse[record](t, text)
}
