package manifest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// StandardInput is the path that stands for it.
const StandardInput = "-"

var extensions = []string{".yaml", ".yml", ".json"}

// Sources says where manifests are.
type Sources struct {
	// Paths are files, directories or StandardInput.
	Paths     []string
	Recursive bool
	Input     io.Reader
}

// Read returns the documents of all sources, or the faults of all.
func (s Sources) Read() ([]Document, error) {
	var (
		all    []Document
		faults []error
	)
	for i, path := range s.Paths {
		if !slices.Contains(s.Paths[:i], path) {
			documents, err := s.read(path)
			all, faults = append(all, documents...), append(faults, err)
		}
	}
	return all, errors.Join(faults...)
}

func (s Sources) read(path string) ([]Document, error) {
	if path == StandardInput {
		return Read("stdin", s.Input)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return readFile(path)
	}
	documents, err := s.readDirectory(path)
	if err == nil && len(documents) == 0 {
		err = fmt.Errorf("%s has no documents in files that end in %s; -R also reads the directories in it", path, strings.Join(extensions, ", "))
	}
	return documents, err
}

// readDirectory leaves out what is hidden, as are the files of editors and of Git. It follows no link to a directory.
func (s Sources) readDirectory(dir string) ([]Document, error) {
	entries, err := os.ReadDir(dir)
	var all []Document
	faults := []error{err}
	for _, entry := range entries {
		var read func(string) ([]Document, error)
		switch name := entry.Name(); {
		case strings.HasPrefix(name, "."):
			continue
		case entry.IsDir() && s.Recursive:
			read = s.readDirectory
		case !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))):
			read = readFile
		default:
			continue
		}
		documents, err := read(filepath.Join(dir, entry.Name()))
		if all = append(all, documents...); !errors.Is(err, ErrEmpty) {
			faults = append(faults, err)
		}
	}
	return all, errors.Join(faults...)
}

func readFile(path string) ([]Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return Read(path, file)
}
