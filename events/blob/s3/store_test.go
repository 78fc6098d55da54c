package s3

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// forgetKeys leaves nothing by which the machine's own credentials could be found.
func forgetKeys(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
}

func bucketAt(t *testing.T, server http.Handler, timeout time.Duration) *Store {
	forgetKeys(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	listening := httptest.NewServer(server)
	t.Cleanup(listening.Close)
	store, err := New(Config{Location: "s3://bucket/pre fix", Endpoint: listening.URL, Region: "here", Timeout: timeout})
	must(t, err)
	return store
}

func TestAWriteIsSeenWholeOrNotAtAll(t *testing.T) {
	backend := s3mem.New()
	must(t, backend.CreateBucket("bucket"))
	large, broken := make([]byte, 2*partBytes), errors.New("broken")
	_, _ = rand.Read(large)
	for _, store := range []blob.Store{blob.Dir(t.TempDir()), bucketAt(t, gofakes3.New(backend).Server(), time.Minute)} {
		ctx := t.Context()
		const key = "_a/b c+%.d"
		must(t, blob.Write(ctx, store, key, []byte("old")))
		err := store.Put(ctx, key, func(to io.Writer) error {
			_, err := to.Write(large)
			if seen, unread := blob.Read(ctx, store, key, 3); string(seen) != "old" {
				t.Errorf("%s: during a write: %q, %v", store, seen, unread)
			}
			return errors.Join(err, broken)
		})
		if seen, _ := blob.Read(ctx, store, key, 3); !errors.Is(err, broken) || string(seen) != "old" {
			t.Errorf("%s: after a write that broke off: %q, %v", store, seen, err)
		}

		must(t, blob.Write(ctx, store, key, large))
		object, err := store.Open(ctx, key)
		must(t, err)
		_, err = object.Seek(-10, io.SeekEnd)
		must(t, err)
		end, err := io.ReadAll(object)
		middle := make([]byte, 10)
		must(t, errors.Join(err, object.Close(), store.ReadAt(ctx, key, middle, partBytes-5)))
		if !bytes.Equal(end, large[len(large)-10:]) || !bytes.Equal(middle, large[partBytes-5:][:10]) {
			t.Errorf("%s: other bytes were read", store)
		}
		if err := store.ReadAt(ctx, key, middle, 2*partBytes-5); !errors.Is(err, blob.ErrTooShort) {
			t.Errorf("%s: beyond the end: %v", store, err)
		}
		must(t, errors.Join(store.Remove(ctx, key), store.Remove(ctx, key), store.RemoveIncomplete(ctx, time.Now())))
		if _, err := store.Open(ctx, key); !errors.Is(err, fs.ErrNotExist) || blob.Write(ctx, store, "_a/../b", nil) == nil {
			t.Errorf("%s: after a removal: %v", store, err)
		}
	}
}

func TestASilentServerIsUnavailableAndNeverEmpty(t *testing.T) {
	store := bucketAt(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if strings.HasSuffix(r.URL.Path, "half") {
			w.Header().Set("Content-Length", "10")
			w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
			_, _ = io.WriteString(w, "12345")
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}), 100*time.Millisecond)
	for name, call := range map[string]func(context.Context) error{
		"list":   func(ctx context.Context) error { return store.Walk(ctx, "", nil) },
		"write":  func(ctx context.Context) error { return blob.Write(ctx, store, "a", []byte("a")) },
		"remove": func(ctx context.Context) error { return store.RemoveFolder(ctx, "a") },
		"open":   func(ctx context.Context) error { return store.ReadAt(ctx, "a", make([]byte, 10), 0) },
		"read":   func(ctx context.Context) error { return store.ReadAt(ctx, "half", make([]byte, 10), 0) },
	} {
		if err := call(t.Context()); apierr.Code(err) != v1.Error_UNAVAILABLE {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARoleIsAskedForOnlyIfTheOperatorSays(t *testing.T) {
	forgetKeys(t)
	var asked atomic.Int64
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1); strings.HasSuffix(r.URL.Path, "/role") {
			_, _ = fmt.Fprint(w, `{"Code":"Success","AccessKeyId":"of-role","SecretAccessKey":"s","Expiration":"2999-01-01T00:00:00Z"}`)
		} else {
			_, _ = fmt.Fprint(w, "role")
		}
	}))
	defer metadata.Close()
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.URL)
	keyOf := func(config Config) string {
		keys, err := config.credentials()
		if err != nil {
			return err.Error()
		}
		value, err := keys.GetWithContext(nil)
		must(t, err)
		return value.AccessKeyID
	}
	if got := keyOf(Config{}); !strings.Contains(got, "there are no credentials") {
		t.Error(got)
	}
	file := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	t.Setenv("AWS_PROFILE", "p")
	must(t, os.WriteFile(file, []byte("\ufeff[p]\r\naws_access_key_id = of-file \r\naws_secret_access_key=s"), 0o600))
	if got := keyOf(Config{}); got != "of-file" || asked.Load() > 0 {
		t.Error(got, asked.Load())
	}
	if got := keyOf(Config{UseRole: true}); got != "of-role" {
		t.Error(got)
	}
}
