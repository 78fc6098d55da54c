package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/roost/roost/proto/sys/tlsfiles"
)

// TLSSettings hold for all of a server's listeners.
type TLSSettings struct {
	CertFile, KeyFile string
	AllowPlaintext    bool
}

func (t *TLSSettings) bind(flags *pflag.FlagSet) {
	flags.StringVar(&t.CertFile, "tls-cert", "",
		"a certificate in PEM, with its chain, for all listeners; it is read again when it changes")
	flags.StringVar(&t.KeyFile, "tls-key", "", "its key")
	bindPlaintext(flags, &t.AllowPlaintext)
}

func bindPlaintext(flags *pflag.FlagSet, allowed *bool) {
	flags.BoolVar(allowed, "allow-plaintext", false,
		"listen without TLS on other addresses than loopback, where tokens and secrets can be read on their way")
}

// check takes each listener's address by its flag.
func (t *TLSSettings) check(errs *flagErrors, addrs map[string]string) {
	if (t.CertFile == "") != (t.KeyFile == "") {
		errs.add("tls-cert", errors.New("and --tls-key must be given together"))
	}
	if t.CertFile != "" {
		var err error
		t.CertFile, err = filepath.Abs(t.CertFile) // a local CLI is told of it
		errs.add("tls-cert", err)
	}
	for flag, addr := range addrs {
		if t.CertFile == "" && !t.AllowPlaintext && isExposed(addr) {
			errs.add(flag, fmt.Errorf("%s is not loopback, so give --tls-cert and --tls-key, or else --allow-plaintext", addr))
		}
	}
}

// isExposed is false for no address, and for one that cannot be listened on anyway.
func isExposed(addr string) bool {
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	return addr != "" && err == nil && !resolved.IP.IsLoopback()
}

// config is nil without TLS.
func (t *TLSSettings) config(logger *zap.Logger) (*tls.Config, error) {
	if t.CertFile == "" {
		return nil, nil
	}
	config, err := tlsfiles.Serving(t.CertFile, t.KeyFile, func(err error) {
		logger.Warn("the last good certificate stays in use", zap.Error(err))
	})
	if err != nil {
		return nil, fmt.Errorf("--tls-cert: %w", err)
	}
	return config, nil
}

func (t *TLSSettings) schemes() (http, nats string) {
	if t.CertFile == "" {
		return "http", "nats"
	}
	return "https", "tls"
}
