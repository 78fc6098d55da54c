package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// What every S3 server of the tests has.
const (
	S3Bucket    = "roost-test"
	S3AccessKey = "ROOSTTESTKEY"
	S3SecretKey = "only-for-this-test"
	s3Region    = "us-east-1"
)

// S3 is how to reach a server on loopback.
type S3 struct {
	Addr string
}

// Flags make a prefix of its bucket the snapshot store of `roost serve` or `roost admin restore`.
func (s S3) Flags(prefix string) []string {
	return []string{"--snapshot-store", "s3://" + S3Bucket + "/" + prefix, "--s3-endpoint", "http://" + s.Addr}
}

// Env has the credentials.
func (S3) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + S3AccessKey, "AWS_SECRET_ACCESS_KEY=" + S3SecretKey}
}

func (s S3) client() (*minio.Client, error) {
	return minio.New(s.Addr, &minio.Options{Creds: credentials.NewStaticV4(S3AccessKey, S3SecretKey, ""), Region: s3Region, MaxRetries: 1})
}

// Keys lists the objects under a prefix.
func (s S3) Keys(ctx context.Context, prefix string) (keys []string, _ error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	for object := range client.ListObjectsIter(ctx, S3Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		keys = append(keys, object.Key)
	}
	return keys, nil
}

// MemoryS3 is a server in this process. It checks the access key, but no signature.
type MemoryS3 struct {
	S3
	// Down has it answer every request with 503. Refused counts those.
	Down    atomic.Bool
	Refused atomic.Int64

	server *http.Server
}

// Start returns once it takes connections.
func (m *MemoryS3) Start(ctx context.Context) error {
	backend := s3mem.New()
	if err := backend.CreateBucket(S3Bucket); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fake := gofakes3.New(backend, gofakes3.WithoutVersioning()).Server()
	refuse := func(w http.ResponseWriter, status int, code string) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "<Error><Code>"+code+"</Code><Message>Refused.</Message></Error>") // the client has gone
	}
	m.Addr, m.server = listener.Addr().String(), &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case m.Down.Load():
			m.Refused.Add(1)
			refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable")
		case !strings.Contains(r.Header.Get("Authorization"), "Credential="+S3AccessKey+"/"):
			refuse(w, http.StatusForbidden, "InvalidAccessKeyId")
		default:
			// It takes an empty delimiter for one that matches everywhere.
			if query := r.URL.Query(); query.Has("delimiter") && query.Get("delimiter") == "" {
				query.Del("delimiter")
				r.URL.RawQuery = query.Encode()
			}
			fake.ServeHTTP(w, r)
		}
	})}
	go func() { _ = m.server.Serve(listener) }() // until Stop
	return nil
}

// Stop ends it at once.
func (m *MemoryS3) Stop() error { return m.server.Close() }

// ErrNoSeaweed means that SeaweedFS is not installed.
var ErrNoSeaweed = errors.New("SeaweedFS's weed is not on the PATH")

// Seaweed is a real S3 server on loopback, which checks signatures.
type Seaweed struct {
	S3
	daemon
}

// Start keeps its files in dir, and returns once the bucket takes writes. Stop must follow, also after an error.
func (s *Seaweed) Start(ctx context.Context, dir string) error {
	weed, err := exec.LookPath("weed")
	if err != nil {
		return ErrNoSeaweed
	}
	config := filepath.Join(dir, "s3.json")
	identities := fmt.Sprintf(`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin","Read","Write","List"]}]}`, S3AccessKey, S3SecretKey)
	if err := os.WriteFile(config, []byte(identities), 0o600); err != nil {
		return err
	}
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64",
		"-volume.max=32", "-volume.minFreeSpace=100MiB", "-filer", "-s3", "-s3.config=" + config, "-s3.port.iceberg=0",
		"-s3.localSocket=" + filepath.Join(dir, "s3.sock"), "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
	}
	for _, port := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		if s.Addr, err = FreeAddr(); err != nil {
			return err
		}
		args = append(args, "-"+port+"="+strings.TrimPrefix(s.Addr, "127.0.0.1:"))
	}
	client, err := s.client()
	if err != nil {
		return err
	}
	s.LogPath = filepath.Join(dir, "log")
	return s.start(ctx, weed, args, []string{"TMPDIR=" + dir}, func() bool {
		_ = client.MakeBucket(ctx, S3Bucket, minio.MakeBucketOptions{}) // the write tells
		_, err := client.PutObject(ctx, S3Bucket, "ready", strings.NewReader("ready"), int64(len("ready")), minio.PutObjectOptions{})
		return err == nil
	})
}

// Stop ends it at once.
func (s *Seaweed) Stop() {
	if s.Running() {
		s.Kill()
	}
}
