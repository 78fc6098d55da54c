// Package config reads the file that names a server's provisioners. It runs on a server, at its start.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/workers/provision"
	"github.com/roost/roost/workers/provision/postgres"
	"github.com/roost/roost/workers/provision/ydb"
)

// Entry is one provisioner. Exactly one field is set.
type Entry struct {
	YDB      *ydb.Cluster     `yaml:"ydb"`
	Postgres *postgres.Server `yaml:"postgres"`
}

// Provisioner returns the one that is set.
func (e Entry) Provisioner() provision.Provisioner {
	if e.YDB != nil {
		return e.YDB
	}
	return e.Postgres
}

// Read returns the provisioners by name. It also tries each file that they name.
func Read(path string) (map[string]Entry, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	text, err := provision.File(path).Text()
	if err != nil {
		return nil, err
	}
	entries, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := entries[name].prepare(name, filepath.Dir(path)); err != nil {
			errs = append(errs, fmt.Errorf("%s: provisioner %q: %w", path, name, err))
		}
	}
	return entries, errors.Join(errs...)
}

// goType matches the part of a YAML error that names a Go type, which means nothing to the file's author.
var goType = regexp.MustCompile(` not found in type .*`)

func decode(text []byte) (map[string]Entry, error) {
	entries, decoder := map[string]Entry{}, yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for {
		var document struct {
			Provisioners map[string]Entry `yaml:"provisioners"`
		}
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && len(entries) == 0:
			return nil, errors.New("it names no provisioners")
		case errors.Is(err, io.EOF):
			return entries, nil
		case err != nil:
			return nil, errors.New(goType.ReplaceAllString(err.Error(), " is unknown"))
		}
		for name, entry := range document.Provisioners {
			if _, twice := entries[name]; twice {
				return nil, fmt.Errorf("provisioner %q is named twice", name)
			}
			entries[name] = entry
		}
	}
}

func (e Entry) prepare(name, dir string) error {
	switch err := names.Check(name); {
	case err != nil:
		return fmt.Errorf("its name %w", err)
	case name == v1.LocalProvisioner:
		return errors.New("that name is the built-in one's")
	case (e.YDB == nil) == (e.Postgres == nil):
		return errors.New("give exactly one of ydb and postgres")
	case e.YDB != nil:
		return e.YDB.Prepare(dir)
	default:
		return e.Postgres.Prepare(dir)
	}
}
