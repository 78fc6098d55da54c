// Package datadir is the layout of a server's data directory, and the lock that
// keeps a second server out of it.
package datadir

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/sys/disk"
)

// FormatVersion is the layout that this build uses.
const FormatVersion = 1

// Dir is the path of a data directory.
type Dir string

// Default is under the user's state directory.
func Default() Dir {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, _ := os.UserHomeDir() // without one, the current directory serves
		state = filepath.Join(home, ".local", "state")
	}
	return Dir(filepath.Join(state, "roost"))
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// NATS holds the log and the change stream.
func (d Dir) NATS() string { return d.path("nats") }

// LogHighWater is the log's high-water mark, which remembers how far it reached.
func (d Dir) LogHighWater() string { return d.path("log.mark") }

// Views is Pebble's directory.
func (d Dir) Views() string { return d.path("views") }

// Snapshots is the snapshot store.
func (d Dir) Snapshots() string { return d.path("snapshots") }

// Keys holds the keys that encrypt the tenants' secrets.
func (d Dir) Keys() string { return d.path("keys") }

// Worker is the embedded worker's own directory.
func (d Dir) Worker() string { return d.path("worker") }

// Reserve is a file that the server gives up when the disk is nearly full.
func (d Dir) Reserve() string { return d.path("reserve") }

// BackupList is where a backup notes what it has to copy.
func (d Dir) BackupList() string { return d.path("backup.list") }

// TokenFile holds the generated admin token.
func (d Dir) TokenFile() string { return d.path("admin.token") }

func (d Dir) formatFile() string    { return d.path("FORMAT") }
func (d Dir) endpointsFile() string { return d.path("server.json") }

// Exists reports whether a server has ever used the directory.
func (d Dir) Exists() bool {
	_, err := os.Stat(d.formatFile())
	return !errors.Is(err, fs.ErrNotExist)
}

// HasLog reports whether a server keeps its log in the directory.
func (d Dir) HasLog() bool {
	_, err := os.Stat(d.NATS())
	return err == nil
}

func (d Dir) checkFormat() error {
	text, err := readLine(d.formatFile())
	if errors.Is(err, fs.ErrNotExist) {
		return disk.WriteFile(d.formatFile(), fmt.Appendln(nil, FormatVersion))
	}
	if err == nil && text != strconv.Itoa(FormatVersion) {
		err = fmt.Errorf("the data directory %s has format %.20q, and this build reads format %d; upgrade roost to open it",
			d, text, FormatVersion)
	}
	return err
}

// Token returns the admin token that the directory holds.
func (d Dir) Token() (string, error) {
	token, err := readLine(d.TokenFile())
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty; remove it to have a new token made", d.TokenFile())
	}
	return token, err
}

// EnsureToken returns the admin token, making one the first time. It needs the lock.
func (d Dir) EnsureToken() (string, error) {
	token, err := d.Token()
	if errors.Is(err, fs.ErrNotExist) {
		token = rand.Text()
		err = disk.WriteFile(d.TokenFile(), []byte(token+"\n"))
	}
	return token, err
}

// SetToken leaves the admin's token where a local CLI finds it. It needs the lock.
func (d Dir) SetToken(token string) error { return disk.WriteFile(d.TokenFile(), []byte(token+"\n")) }

// Endpoints are where a running server listens, for a CLI on the same machine.
type Endpoints struct {
	NATSURL   string `json:"natsUrl"`
	HTTPURL   string `json:"httpUrl"`
	RouterURL string `json:"routerUrl"`
	// CertFile is set if they have TLS. It need not be valid for these addresses.
	CertFile string `json:"certFile,omitempty"`
}

// WriteEndpoints records the server's endpoints. It needs the lock.
func (d Dir) WriteEndpoints(endpoints Endpoints) error {
	return writeJSON(d.endpointsFile(), endpoints)
}

// RemoveEndpoints undoes WriteEndpoints. It needs the lock.
func (d Dir) RemoveEndpoints() error { return os.RemoveAll(d.endpointsFile()) }

// Endpoints returns what WriteEndpoints recorded.
func (d Dir) Endpoints() (endpoints Endpoints, ok bool) {
	text, err := os.ReadFile(d.endpointsFile())
	return endpoints, err == nil && json.Unmarshal(text, &endpoints) == nil
}

// readLine takes a one-line file as any editor may have saved it.
func readLine(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if text, err = codec.ToUTF8(text); err != nil {
		return "", fmt.Errorf("%s %w", path, err)
	}
	return string(bytes.TrimSpace(text)), nil
}

// writeJSON replaces a file atomically with one line of JSON.
func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return disk.WriteFile(path, append(text, '\n'))
}
