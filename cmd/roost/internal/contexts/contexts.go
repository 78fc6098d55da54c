// Package contexts keeps the CLI's named servers. Each is a file of its own, which
// nothing rewrites, so that what a person adds to it stays.
package contexts

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/codec/yamlfile"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/disk"
)

const (
	maxFileBytes = 64 << 10
	extension    = ".yaml"
)

// Context says how to reach one server: by its URLs, or by its data directory.
type Context struct {
	NATSURL   string `yaml:"natsUrl,omitempty"`
	HTTPURL   string `yaml:"httpUrl,omitempty"`
	RouterURL string `yaml:"routerUrl,omitempty"`
	DataDir   string `yaml:"dataDir,omitempty"`
	Token     string `yaml:"token,omitempty"`
	TokenFile string `yaml:"tokenFile,omitempty"`
	CAFile    string `yaml:"caFile,omitempty"`
	Tenant    string `yaml:"tenant,omitempty"`
}

// Check returns the first field that is faulty, and why.
func (c *Context) Check() (field string, _ error) {
	switch byURL := c.NATSURL != "" || c.HTTPURL != ""; {
	case !byURL && c.DataDir == "":
		return "httpUrl", errors.New("is required, unless natsUrl or dataDir is given")
	case byURL && c.DataDir != "":
		return "dataDir", errors.New("cannot be given together with natsUrl or httpUrl")
	case c.Token != "" && c.TokenFile != "":
		return "tokenFile", errors.New("cannot be given together with token")
	case c.Tenant != "":
		return "tenant", names.Check(c.Tenant)
	}
	return "", nil
}

// ReadToken is empty if the context has none.
func (c *Context) ReadToken() (string, error) {
	if c.TokenFile == "" {
		return c.Token, nil
	}
	text, err := readText(c.TokenFile)
	if text = bytes.TrimSpace(text); err == nil && len(text) == 0 {
		err = fmt.Errorf("%s holds no token", c.TokenFile)
	}
	return string(text), err
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return yamlfile.ReadText(path, file, maxFileBytes)
}

// Dir holds contexts/NAME.yaml for each context, and the name of the current one.
type Dir string

// Default is $ROOST_CONFIG_DIR, or else roost in the user's configuration directory.
func Default() Dir {
	if dir := strings.TrimSpace(os.Getenv("ROOST_CONFIG_DIR")); dir != "" {
		return Dir(dir)
	}
	config := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(config) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "" // and not the current directory, whose files anybody may have written
		}
		config = filepath.Join(home, ".config")
	}
	return Dir(filepath.Join(config, "roost"))
}

func (d Dir) folder() string      { return filepath.Join(string(d), "contexts") }
func (d Dir) currentFile() string { return filepath.Join(string(d), "current-context") }

// File is where a context is kept.
func (d Dir) File(name string) (string, error) {
	if d == "" {
		return "", errors.New("there is no home directory to keep contexts in; set ROOST_CONFIG_DIR")
	}
	if err := names.CheckDotted(name); err != nil {
		return "", fmt.Errorf("a context's name %w", err)
	}
	return filepath.Join(d.folder(), name+extension), nil
}

// Names returns those of all contexts, sorted.
func (d Dir) Names() (found []string, _ error) {
	entries, err := os.ReadDir(d.folder())
	if d == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), extension); ok && names.CheckDotted(name) == nil {
			found = append(found, name)
		}
	}
	return found, err
}

func (d Dir) explain(name string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	known, _ := d.Names() // then it suggests none
	return fmt.Errorf("there is no context %q; %s", name, apierr.Suggest(name, known))
}

// Load reads a context. Its relative paths start at its own file.
func (d Dir) Load(name string) (*Context, error) {
	path, err := d.File(name)
	if err != nil {
		return nil, err
	}
	text, err := readText(path)
	if err != nil {
		return nil, d.explain(name, err)
	}
	roots, err := yamlfile.Parse(text)
	if err != nil {
		return nil, yamlfile.LocateSyntax(path, err)
	}
	if len(roots) != 1 || roots[0].Kind != codec.Object {
		return nil, fmt.Errorf("%s must hold one document, with fields such as httpUrl and token", path)
	}
	c, err := decode(path, &roots[0])
	if err != nil {
		return nil, err
	}
	for _, given := range []*string{&c.DataDir, &c.TokenFile, &c.CAFile} {
		if rest, atHome := strings.CutPrefix(*given, "~/"); atHome {
			*given = filepath.Join(os.Getenv("HOME"), rest)
		} else if *given != "" && !filepath.IsAbs(*given) {
			*given = filepath.Join(d.folder(), *given)
		}
	}
	return c, nil
}

// decode quotes no value, since any may be the token.
func decode(path string, root *codec.Node) (*Context, error) {
	c := &Context{}
	fields := map[string]*string{
		"natsUrl": &c.NATSURL, "httpUrl": &c.HTTPURL, "routerUrl": &c.RouterURL, "dataDir": &c.DataDir,
		"token": &c.Token, "tokenFile": &c.TokenFile, "caFile": &c.CAFile, "tenant": &c.Tenant,
	}
	known := slices.Sorted(maps.Keys(fields))
	var faults []error
	fault := func(line int, field, message string) {
		faults = append(faults, fmt.Errorf("%s: %s: %s", yamlfile.Place(path, line), apierr.Clip(field), message))
	}
	for _, child := range root.Children {
		switch key, unknown := codec.ParseWord(child.Key, known); {
		case unknown != nil:
			fault(child.Line, child.Key, "unknown field; "+apierr.Suggest(child.Key, known))
		case child.Kind == codec.Array || child.Kind == codec.Object:
			fault(child.Line, key, "must be a string")
		case *fields[key] != "":
			fault(child.Line, key, "is given twice")
		default:
			*fields[key] = strings.TrimSpace(child.Text)
		}
	}
	if field, err := c.Check(); err != nil && faults == nil {
		fault(yamlfile.LineOf(root, field), field, err.Error())
	}
	return c, errors.Join(faults...)
}

// Create saves a context that does not exist yet, for the user's eyes only.
func (d Dir) Create(name string, c *Context) error {
	path, err := d.File(name)
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(c)
	if err != nil {
		return err
	}
	if err = d.write(path, text, disk.CreateFile); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("context %q already exists; edit %s, or delete it first", name, path)
	}
	return err
}

// write makes the folder first, and then writes with one of package disk's functions.
func (d Dir) write(path string, text []byte, write func(string, []byte) error) error {
	if err := os.MkdirAll(d.folder(), 0o700); err != nil {
		return err
	}
	return write(path, text)
}

// Delete leaves a context the current one, so that commands fail and do not go to another server.
func (d Dir) Delete(name string) error {
	path, err := d.File(name)
	if err != nil {
		return err
	}
	return d.explain(name, os.Remove(path))
}

// Current is empty if no context is in use.
func (d Dir) Current() (string, error) {
	if d == "" {
		return "", nil
	}
	text, err := readText(d.currentFile())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(bytes.TrimSpace(text)), err
}

// Use makes a context the current one, or for an empty name none.
func (d Dir) Use(name string) error {
	if name == "" && d == "" {
		return nil
	}
	if name != "" {
		if _, err := d.Load(name); err != nil {
			return err
		}
	}
	return d.write(d.currentFile(), []byte(name+"\n"), disk.WriteFile)
}
