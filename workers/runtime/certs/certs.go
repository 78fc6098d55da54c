// Package certs writes a program's PEM certificates on a worker, as OpenSSL looks for them: as one bundle, and as a
// directory with links named after their subjects.
package certs

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// Bundle is the file in a folder that holds all of its certificates.
const Bundle = "cert.pem"

// Write makes the folder anew. It returns the errors of the certificates that continueOnError let it skip.
func Write(folder string, given *v1.PemCertificates) (skipped []error, err error) {
	dir := filepath.Join(folder, "certs")
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	var bundle []string
	collisions := map[uint32]int{}
	for _, certificate := range given.GetCertificates() {
		contents := strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(certificate.GetContents(), "\ufeff"), "\r\n", "\n")) + "\n"
		hash, err := hashOf(contents)
		err = errors.Join(names.CheckThumbprint(certificate.GetThumbprint()), err)
		if err != nil {
			err = fmt.Errorf("certificate %q: %w", certificate.GetThumbprint(), err)
			if !given.GetContinueOnError() {
				return nil, err
			}
			skipped = append(skipped, err)
			continue
		}
		name, link := certificate.GetThumbprint()+".pem", fmt.Sprintf("%08x.%d", hash, collisions[hash])
		err = errors.Join(os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o600), os.Symlink(name, filepath.Join(dir, link)))
		if err != nil {
			return nil, err
		}
		collisions[hash]++
		bundle = append(bundle, contents)
	}
	return skipped, os.WriteFile(filepath.Join(folder, Bundle), []byte(strings.Join(bundle, "")), 0o600)
}

func hashOf(contents string) (uint32, error) {
	block, _ := pem.Decode([]byte(contents))
	if block == nil {
		return 0, errors.New("its contents are not PEM; they must have a line -----BEGIN CERTIFICATE-----")
	}
	if block.Type != "CERTIFICATE" {
		return 0, fmt.Errorf("its first block is a %.40q, not a CERTIFICATE", block.Type)
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return 0, err
	}
	return subjectHash(certificate.RawSubject)
}
