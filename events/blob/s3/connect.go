package s3

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/sys/tlsfiles"
)

// Scheme starts the location of a store in a bucket.
const Scheme = "s3://"

const (
	amazon = "https://s3.amazonaws.com"
	// tries is how often the library sends one request. Longer outages are the callers' to wait out.
	tries = 3
)

// Config says where a store is. What is empty is taken from the AWS_* variables.
type Config struct {
	// Location is s3://bucket or s3://bucket/prefix.
	Location         string
	Endpoint, Region string
	// UseRole allows asking the machine's metadata service for credentials.
	UseRole bool
	// Addressing and Encryption are as ParseAddressing and ParseEncryption take them.
	Addressing, Encryption string
	// Timeout bounds a request, and each silence during a download.
	Timeout time.Duration
}

// ParseLocation returns a prefix that is empty or ends with a slash.
func ParseLocation(location string) (bucket, prefix string, _ error) {
	bucket, prefix, _ = strings.Cut(strings.TrimPrefix(location, Scheme), "/")
	if strings.Contains(bucket, "@") {
		return "", "", errors.New("must hold no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if err := s3utils.CheckValidBucketNameStrict(bucket); err != nil {
		return "", "", fmt.Errorf("%q is no bucket's name (--s3-endpoint names the server): %w", bucket, err)
	}
	if prefix = strings.Trim(prefix, "/"); prefix == "" {
		return bucket, "", nil
	}
	if blob.CheckKey(prefix) != nil {
		return "", "", fmt.Errorf("no part of the prefix %q may be empty or begin with a dot", prefix)
	}
	return bucket, prefix + "/", nil
}

// ParseEndpoint takes a URL, or a host for HTTPS.
func ParseEndpoint(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	endpoint, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.String() != endpoint.Scheme+"://"+endpoint.Host {
		return nil, errors.New("must be http://HOST[:PORT] or https://HOST[:PORT], with no path or credentials")
	}
	return endpoint, nil
}

func variable(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return value
		}
	}
	return ""
}

// Resolved returns the config with what the variables add.
func (c Config) Resolved() Config {
	c.Endpoint = cmp.Or(c.Endpoint, variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), amazon)
	c.Region = cmp.Or(c.Region, variable("AWS_REGION", "AWS_DEFAULT_REGION"))
	return c
}

// SecretVariables are those that the server's programs must not inherit.
func SecretVariables() []string {
	return []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}
}

// CredentialFiles are those that may hold the keys.
func CredentialFiles() []string {
	home, _ := os.UserHomeDir() // without one there are none in it
	return []string{
		cmp.Or(variable("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(home, ".aws", "credentials")),
		cmp.Or(variable("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config")),
	}
}

func (c Config) credentials() (*credentials.Credentials, error) {
	switch id, secret := variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"); {
	case c.UseRole:
		return credentials.NewIAM(roleEndpoint()), nil
	case id != "" && secret != "":
		return credentials.NewStaticV4(id, secret, variable("AWS_SESSION_TOKEN")), nil
	case id != "" || secret != "":
		return nil, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set")
	}
	profile := cmp.Or(variable("AWS_PROFILE"), "default")
	stored := credentials.NewFileAWSCredentials("", profile)
	// The library's error may quote a line of the file.
	if value, err := stored.GetWithContext(nil); err != nil || value.AccessKeyID == "" || value.SecretAccessKey == "" {
		return nil, fmt.Errorf("there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or give the profile %q both keys in %s, or use --s3-use-role",
			profile, CredentialFiles()[0])
	}
	return stored, nil
}

// New returns a store without sending any request; Probe tests it.
func New(config Config) (*Store, error) {
	config = config.Resolved()
	bucket, prefix, err := ParseLocation(config.Location)
	if err != nil {
		return nil, err
	}
	endpoint, err := ParseEndpoint(config.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("its endpoint %w", err)
	}
	lookup, err := ParseAddressing(config.Addressing)
	if err != nil {
		return nil, fmt.Errorf("its addressing %w", err)
	}
	encryption, err := ParseEncryption(config.Encryption)
	if err != nil {
		return nil, fmt.Errorf("its encryption %w", err)
	}
	keys, err := config.credentials()
	if err != nil {
		return nil, err
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.ResponseHeaderTimeout = config.Timeout
	if file := variable("AWS_CA_BUNDLE"); file != "" {
		if transport.TLSClientConfig, err = tlsfiles.Trusting(file); err != nil {
			return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
	}
	core, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds: keys, Secure: secure, Region: config.Region, Transport: transport, MaxRetries: tries, BucketLookup: lookup,
	})
	if err != nil {
		return nil, err
	}
	// The library would turn any of Amazon's endpoints into its dual-stack name, which private DNS and egress lists do not cover.
	core.SetS3EnableDualstack(strings.Contains(endpoint.Host, ".dualstack."))
	return &Store{
		core: core, bucket: bucket, prefix: prefix, timeout: config.Timeout, buffers: make(chan struct{}, maxLargeUploads),
		encryption: encryption, equalParts: needsEqualParts(endpoint.Hostname()),
	}, nil
}

// Probe sees that the store can be listed, written to, read and erased from.
func (s *Store) Probe(ctx context.Context) error {
	key := blob.ProbeFolder + "/" + rand.Text()
	_, err := s.Folders(ctx, blob.ProbeFolder)
	if err == nil {
		err = blob.Write(ctx, s, key, []byte(key))
	}
	if err != nil {
		return err
	}
	_, err = blob.Read(ctx, s, key, int64(len(key)))
	return cmp.Or(err, s.Remove(ctx, key))
}
