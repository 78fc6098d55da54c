package s3

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func fakeBucket(t *testing.T) http.Handler {
	backend := s3mem.New()
	must(t, backend.CreateBucket("bucket"))
	return gofakes3.New(backend).Server()
}

func storeWith(t *testing.T, config Config) *Store {
	forgetKeys(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	config.Location, config.Region, config.Timeout = "s3://bucket", "eu-west-1", time.Minute
	store, err := New(config)
	must(t, err)
	return store
}

func TestWhichRefusalsPass(t *testing.T) {
	store := storeWith(t, Config{Endpoint: "http://127.0.0.1:1"})
	for _, c := range []struct {
		status int
		code   string
		want   v1.Error_Code
	}{
		{200, "ServiceUnavailable", v1.Error_UNAVAILABLE}, {408, "", v1.Error_UNAVAILABLE}, {400, "ThrottlingException", v1.Error_UNAVAILABLE},
		{400, "ExpiredToken", v1.Error_UNAVAILABLE}, {400, "EntityTooLarge", v1.Error_FAILED_PRECONDITION}, {403, "AccessDenied", v1.Error_FAILED_PRECONDITION},
	} {
		if got := apierr.Code(store.translate(t.Context(), "a write", minio.ErrorResponse{StatusCode: c.status, Code: c.code})); got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestAFailureBehindA200Passes(t *testing.T) {
	bucket := fakeBucket(t)
	store := bucketAt(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Query().Has("uploadId") {
			_, _ = io.WriteString(w, "<Error><Code>ServiceUnavailable</Code><Message>later</Message></Error>")
			return
		}
		bucket.ServeHTTP(w, r)
	}), time.Minute)
	if err := blob.Write(t.Context(), store, "key", make([]byte, partBytes+1)); apierr.Code(err) != v1.Error_UNAVAILABLE {
		t.Fatal(err)
	}
}

func TestEachNewObjectAsksForEncryption(t *testing.T) {
	var (
		mu    sync.Mutex
		asked []string
	)
	bucket := fakeBucket(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if kind := r.Header.Get("X-Amz-Server-Side-Encryption"); kind != "" {
			asked = append(asked, r.Method, kind, r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"))
		}
		bucket.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	store := storeWith(t, Config{Endpoint: server.URL, Encryption: "aws:kms:alias/roost"})
	must(t, blob.Write(t.Context(), store, "small", nil))
	must(t, blob.Write(t.Context(), store, "large", make([]byte, partBytes+1)))
	if got := fmt.Sprint(asked); got != "[PUT aws:kms alias/roost POST aws:kms alias/roost]" {
		t.Fatal(got)
	}
}

// Presigning sends nothing, since the region is known.
func TestWhereRequestsGo(t *testing.T) {
	for want, config := range map[string]Config{
		"bucket.s3.eu-west-1.amazonaws.com/key":           {Endpoint: "s3.eu-west-1.amazonaws.com"},
		"bucket.s3.dualstack.eu-west-1.amazonaws.com/key": {Endpoint: "s3.dualstack.eu-west-1.amazonaws.com"},
		"s3.eu-west-1.amazonaws.com/bucket/key":           {Endpoint: "s3.eu-west-1.amazonaws.com", Addressing: "path"},
		"s3.example.com/bucket/key":                       {Endpoint: "s3.example.com"},
		"bucket.s3.example.com/key":                       {Endpoint: "s3.example.com", Addressing: "virtual"},
	} {
		signed, err := storeWith(t, config).core.PresignedGetObject(t.Context(), "bucket", "key", time.Minute, nil)
		must(t, err)
		if got := signed.Host + signed.Path; got != want {
			t.Errorf("%+v goes to %s", config, got)
		}
	}
}

func TestR2GetsEqualParts(t *testing.T) {
	for endpoint, want := range map[string]bool{"account.eu.r2.cloudflarestorage.com": true, "s3.example.com": false} {
		if store := storeWith(t, Config{Endpoint: endpoint}); (store.partSize(1) == store.partSize(maxParts)) != want {
			t.Errorf("%s: equal parts should be %v", endpoint, want)
		}
	}
}

func TestTheMachinesEndpointIsNotAskedForAnotherKindOfRole(t *testing.T) {
	for name, want := range map[string]string{
		"AWS_WEB_IDENTITY_TOKEN_FILE": "sts", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "", "AWS_CONTAINER_CREDENTIALS_FULL_URI": "", "AWS_PROFILE": "machine",
	} {
		forgetKeys(t)
		t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", "machine")
		t.Setenv("AWS_ENDPOINT_URL_STS", "sts")
		t.Setenv(name, "set")
		if got := roleEndpoint(); got != want {
			t.Errorf("with %s it is %q", name, got)
		}
	}
}
