package launch

import (
	"crypto/x509"
	"os"
	"path/filepath"

	"github.com/roost/roost/workers/runtime/certs"
)

// certificatesInside is where a sandbox has its spec's certificates.
const certificatesInside = "/run/roost-certificates"

// certificateDirectory is certificateFolder as the program sees it.
func (r *Run) certificateDirectory() string {
	if r.inSandbox && r.certificateFolder() != "" {
		return certificatesInside
	}
	return r.certificateFolder()
}

func (r *Run) certificateFolder() string {
	if r.order.Spec.GetPemCertificates() == nil && r.parent != nil {
		return r.parent.certificateFolder()
	}
	if r.order.Spec.GetPemCertificates() == nil {
		return ""
	}
	return filepath.Join(r.order.Folder, "certificates")
}

func (r *Run) writeCertificates() error {
	if r.order.Spec.GetPemCertificates() == nil {
		return nil
	}
	skipped, err := certs.Write(r.certificateFolder(), r.order.Spec.GetPemCertificates())
	for _, fault := range skipped {
		r.order.Logs.Notef("left out %v", fault)
	}
	return err
}

// Roots lets an HTTP probe trust the run's own certificates too.
func (r *Run) Roots() *x509.CertPool {
	if r.certificateFolder() == "" {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	bundle, _ := os.ReadFile(filepath.Join(r.certificateFolder(), certs.Bundle)) // the probe then says what it does not trust
	roots.AppendCertsFromPEM(bundle)
	return roots
}
