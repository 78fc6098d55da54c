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
	place   datadir.Store
	timeout time.Duration
	adopt   bool
}

// Bind adds the flags that every command on a data directory has.
func (s *StoreSettings) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&s.place.Location, "snapshot-store", "", "a directory, or s3://bucket/prefix, for snapshots and the log's archive (default: in the data directory)")
	flags.StringVar(&s.place.Endpoint, "s3-endpoint", "", "the S3 server's URL (default: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or Amazon's)")
	flags.StringVar(&s.place.Region, "s3-region", "", "the bucket's region (default: AWS_REGION, or what the server says)")
	flags.BoolVar(&s.place.UseRole, "s3-use-role", false, "take credentials from the machine's or the container's metadata service")
	flags.StringVar(&s.place.Addressing, "s3-addressing", "", "where a request names the bucket: path, or virtual for in the host's name (default: what suits the endpoint)")
	flags.StringVar(&s.place.Encryption, "s3-encryption", "", "the server-side encryption that each write asks for: AES256, aws:kms or aws:kms:KEY (default: the bucket's)")
	flags.DurationVar(&s.timeout, "s3-timeout", 30*time.Second, "how long the S3 server may be silent")
}

func (s *StoreSettings) bindForServing(flags *pflag.FlagSet) {
	s.Bind(flags)
	flags.BoolVar(&s.adopt, "adopt-store", false, "take a snapshot store that does not say whose it is: one that was moved by hand, or lost")
}

// Shared reports whether --snapshot-store is set, without which no other server can reach the store.
func (s StoreSettings) Shared() bool { return s.place.Location != "" }

func (s StoreSettings) inBucket() bool { return strings.HasPrefix(s.place.Location, s3.Scheme) }

// Check returns every fault of the flags.
func (s *StoreSettings) Check() error {
	var faults flagFaults
	s.check(&faults)
	return errors.Join(faults...)
}

func (s *StoreSettings) check(faults *flagFaults) {
	var err error
	switch place := &s.place; {
	case s.inBucket():
		_, _, err = s3.ParseLocation(place.Location)
		config := s.bucketConfig().Resolved()
		place.Location, place.Endpoint, place.Region = strings.TrimRight(place.Location, "/"), config.Endpoint, config.Region
		_, unusable := s3.ParseEndpoint(place.Endpoint)
		faults.add("s3-endpoint", unusable)
		_, unusable = s3.ParseAddressing(place.Addressing)
		faults.add("s3-addressing", unusable)
		_, unusable = s3.ParseEncryption(place.Encryption)
		faults.add("s3-encryption", unusable)
	case strings.Contains(place.Location, ":/"):
		err = errors.New("must be a directory or s3://bucket/prefix; --s3-endpoint names the server")
	case *place != datadir.Store{Location: place.Location}:
		err = errors.New("must be s3://bucket/prefix, since an --s3-* flag is set")
	case s.Shared():
		place.Location, err = filepath.Abs(place.Location)
	}
	faults.add("snapshot-store", err)
}

// private returns the paths that no sandbox may see.
func (s StoreSettings) private() []string {
	switch {
	case s.inBucket():
		return s3.CredentialFiles()
	case s.Shared():
		return []string{s.place.Location}
	}
	return nil
}

func (s StoreSettings) bucketConfig() s3.Config {
	return s3.Config{
		Location: s.place.Location, Endpoint: s.place.Endpoint, Region: s.place.Region, UseRole: s.place.UseRole,
		Addressing: s.place.Addressing, Encryption: s.place.Encryption, Timeout: s.timeout,
	}
}

// open waits for no bucket that the data directory has used before: an outage must not keep a server down.
func (s StoreSettings) open(ctx context.Context, dir datadir.Dir, logger *zap.Logger) (blob.Store, error) {
	if !s.inBucket() {
		return blob.Dir(cmp.Or(s.place.Location, dir.Snapshots())), nil
	}
	store, err := s3.New(s.bucketConfig())
	if err != nil {
		return nil, fmt.Errorf("the snapshot store %s cannot be used: %w", s.place.Location, err)
	}
	if !s.place.UseRole {
		for _, name := range s3.SecretVariables() {
			_ = os.Unsetenv(name) // so that no program inherits it; only Windows can fail
		}
	}
	if err = store.Probe(ctx); s.excused(dir, err) {
		logger.Warn("starting without the snapshot store", zap.Error(err))
		return store, nil
	}
	return store, err
}

func (s StoreSettings) excused(dir datadir.Dir, err error) bool {
	last, _ := dir.Store() // then it is not this one
	return apierr.Code(err) == v1.Error_UNAVAILABLE && last == s.place
}
