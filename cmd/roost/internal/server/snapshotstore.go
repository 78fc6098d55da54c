package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/events/blob/s3"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// StoreSettings say where the snapshot store is.
type StoreSettings struct {
	address datadir.Store
	timeout time.Duration
	adopt   bool
}

// Bind adds the flags that every command on a data directory has.
func (s *StoreSettings) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&s.address.Location, "snapshot-store", "",
		"a directory, or s3://bucket/prefix, for snapshots and the log's archive (default: in the data directory)")
	flags.StringVar(&s.address.Endpoint, "s3-endpoint", "",
		"the S3 server's URL (default: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or Amazon's)")
	flags.StringVar(&s.address.Region, "s3-region", "", "the bucket's region (default: AWS_REGION, or what the server says)")
	flags.BoolVar(&s.address.UseRole, "s3-use-role", false, "take credentials from the machine's or the container's metadata service")
	flags.StringVar(&s.address.Addressing, "s3-addressing", "",
		"where a request names the bucket: path, or virtual for in the host's name (default: what suits the endpoint)")
	flags.StringVar(&s.address.Encryption, "s3-encryption", "",
		"the server-side encryption that each write asks for: AES256, aws:kms or aws:kms:KEY (default: the bucket's)")
	flags.DurationVar(&s.timeout, "s3-timeout", 30*time.Second, "how long the S3 server may be silent")
}

func (s *StoreSettings) bindForServing(flags *pflag.FlagSet) {
	s.Bind(flags)
	flags.BoolVar(&s.adopt, "adopt-store", false,
		"take a snapshot store that does not say whose it is: one that was moved by hand, or lost")
}

// Shared reports whether --snapshot-store is set, without which no other server can reach the store.
func (s StoreSettings) Shared() bool { return s.address.Location != "" }

func (s StoreSettings) inBucket() bool { return strings.HasPrefix(s.address.Location, s3.Scheme) }

// Check returns every error in the flags.
func (s *StoreSettings) Check() error {
	var errs flagErrors
	s.check(&errs)
	return errors.Join(errs...)
}

func (s *StoreSettings) check(errs *flagErrors) {
	var err error
	switch address := &s.address; {
	case s.inBucket():
		_, _, err = s3.ParseLocation(address.Location)
		config := s.bucketConfig().Resolved()
		address.Location = strings.TrimRight(address.Location, "/")
		address.Endpoint, address.Region = config.Endpoint, config.Region
		_, invalid := s3.ParseEndpoint(address.Endpoint)
		errs.add("s3-endpoint", invalid)
		_, invalid = s3.ParseAddressing(address.Addressing)
		errs.add("s3-addressing", invalid)
		_, invalid = s3.ParseEncryption(address.Encryption)
		errs.add("s3-encryption", invalid)
	case strings.Contains(address.Location, ":/"):
		err = errors.New("must be a directory or s3://bucket/prefix; --s3-endpoint names the server")
	case *address != datadir.Store{Location: address.Location}:
		err = errors.New("must be s3://bucket/prefix, since an --s3-* flag is set")
	case s.Shared():
		address.Location, err = filepath.Abs(address.Location)
	}
	errs.add("snapshot-store", err)
}

// private returns the paths that no sandbox may see.
func (s StoreSettings) private() []string {
	switch {
	case s.inBucket():
		return s3.CredentialFiles()
	case s.Shared():
		return []string{s.address.Location}
	}
	return nil
}

func (s StoreSettings) bucketConfig() s3.Config {
	return s3.Config{
		Location: s.address.Location, Endpoint: s.address.Endpoint, Region: s.address.Region, UseRole: s.address.UseRole,
		Addressing: s.address.Addressing, Encryption: s.address.Encryption, Timeout: s.timeout,
	}
}

// open returns the store. A bucket that this data directory has used before need not answer, so that its outage keeps no server down.
func (s StoreSettings) open(ctx context.Context, dir datadir.Dir, logger *zap.Logger) (blob.Store, error) {
	if !s.inBucket() {
		return blob.Dir(cmp.Or(s.address.Location, dir.Snapshots())), nil
	}
	store, err := s3.New(s.bucketConfig())
	if err != nil {
		return nil, fmt.Errorf("the snapshot store %s cannot be used: %w", s.address.Location, err)
	}
	if !s.address.UseRole {
		for _, name := range s3.SecretVariables() {
			_ = os.Unsetenv(name) // so that no program inherits it; only Windows can fail
		}
	}
	err = store.Probe(ctx)
	if s.toleratesOutage(dir, err) {
		logger.Warn("starting without the snapshot store", zap.Error(err))
		return store, nil
	}
	return store, err
}

// toleratesOutage reports whether an error is an outage of the store that this data directory last used.
func (s StoreSettings) toleratesOutage(dir datadir.Dir, err error) bool {
	last, _ := dir.Store() // a record that cannot be read matches no bucket
	return apierr.Code(err) == v1.Error_UNAVAILABLE && last == s.address
}
