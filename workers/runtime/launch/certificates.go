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
	folder := r.certificateFolder()
	if folder == "" {
		return ""
	}
	return r.isolation.path(Path{Host: folder, Inside: certificatesInside})
}

// certificateFolder is where the worker keeps the run's certificates, or empty if it has none. A probe's program
// without any of its own has those of the probed run.
func (r *Run) certificateFolder() string {
	if r.input.Spec.GetPemCertificates() == nil && r.parent != nil {
		return r.parent.certificateFolder()
	}
	if r.input.Spec.GetPemCertificates() == nil {
		return ""
	}
	return r.file("certificates")
}

func (r *Run) writeCertificates() error {
	if r.input.Spec.GetPemCertificates() == nil {
		return nil
	}
	skipped, err := certs.Write(r.certificateFolder(), r.input.Spec.GetPemCertificates())
	for _, problem := range skipped {
		r.input.Logs.Notef("left out %v", problem)
	}
	return err
}

// Roots returns the system's certificates with the run's own, for HTTP probes to trust. It is nil if the run has none.
func (r *Run) Roots() *x509.CertPool {
	if r.certificateFolder() == "" {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	// If the file cannot be read, the probe's failure names the certificate that it does not trust.
	bundle, _ := os.ReadFile(filepath.Join(r.certificateFolder(), certs.Bundle))
	roots.AppendCertsFromPEM(bundle)
	return roots
}
