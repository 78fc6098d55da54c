package provision

import (
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/roost/roost/proto/codec"
)

const maxFileBytes = 1 << 20

// File is a path in the configuration. It is read at each use, so a credential can be replaced while the server runs.
type File string

// Text returns the file's text as UTF-8, whatever its encoding. No error holds any of it.
func (f File) Text() ([]byte, error) {
	file, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", f, maxFileBytes)
	}
	if text, err = codec.ToUTF8(text); err != nil {
		return nil, fmt.Errorf("%s %w", f, err)
	}
	return text, nil
}

// Secret returns the file's one line, without the space around it. Without a path it is empty.
func (f File) Secret() (string, error) {
	if f == "" {
		return "", nil
	}
	text, err := f.Text()
	secret := strings.TrimSpace(string(text))
	if err == nil && (secret == "" || strings.ContainsAny(secret, "\r\n\x00")) {
		return "", fmt.Errorf("%s must hold exactly one line", f)
	}
	return secret, err
}

// Roots returns the file's certificates. Without a path it returns nil, which means the system's.
func (f File) Roots() (*x509.CertPool, error) {
	if f == "" {
		return nil, nil
	}
	text, err := f.Text()
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no PEM certificate", f)
	}
	return roots, err
}

// Resolve makes each relative path absolute, starting from a directory.
func Resolve(dir string, files ...*File) {
	for _, file := range files {
		if *file != "" && !filepath.IsAbs(string(*file)) {
			*file = File(filepath.Join(dir, string(*file)))
		}
	}
}
