package link

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/snapshots"
)

// flakyStore keeps one archive. Each transfer takes the next of its errors, if one is left, half way through.
type flakyStore struct {
	protocol.Service
	errs    []error
	archive []byte
}

func (s *flakyStore) nextError() (err error) {
	if len(s.errs) > 0 {
		err, s.errs = s.errs[0], s.errs[1:]
	}
	return err
}

func (s *flakyStore) Upload(_ context.Context, upload protocol.Upload, write func(io.Writer) error) (*v1.SnapshotSpec, error) {
	var archive bytes.Buffer
	digest := snapshots.NewDigest()
	if err := cmp.Or(write(io.MultiWriter(&archive, digest)), s.nextError()); err != nil {
		return nil, err
	}
	s.archive = archive.Bytes()
	return &v1.SnapshotSpec{Area: "tenant", Content: digest.Content(upload.Scope)}, nil
}

func (s *flakyStore) Download(context.Context, kinds.Ref) (io.ReadCloser, error) {
	if err := s.nextError(); err != nil {
		return io.NopCloser(io.MultiReader(bytes.NewReader(s.archive[:len(s.archive)/2]), iotest.ErrReader(err))), nil
	}
	return io.NopCloser(bytes.NewReader(s.archive)), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSaveAndRestoreRetryOnlyWhileTheStoreIsUnavailable(t *testing.T) {
	// Large enough that half of the archive unpacks to a part of the file.
	data := make([]byte, 1<<20)
	_, _ = rand.Read(data)
	from := t.TempDir()
	must(t, os.WriteFile(filepath.Join(from, "file"), data, 0o600))
	cache, err := snapshots.OpenCache(t.TempDir(), 1<<30)
	must(t, err)
	outage := unavailable(io.ErrUnexpectedEOF)

	for _, cache := range []*snapshots.Cache{nil, cache} {
		store := &flakyStore{errs: []error{outage, apierr.New(v1.Error_ABORTED, "a stale attempt")}}
		server := Server{Service: store, Cache: cache}
		_, err := server.Save(t.Context(), &v1.Actor{}, v1.SnapshotSpec_DATA, from)
		if apierr.Code(err) != v1.Error_ABORTED {
			t.Errorf("a refused save gives %v", err)
		}
		store.errs = []error{outage}
		stored, err := server.Save(t.Context(), &v1.Actor{}, v1.SnapshotSpec_DATA, from)
		must(t, err)
		if cache != nil {
			kept := cache.Open(stored)
			if kept == nil {
				t.Fatal("the cache lacks what was saved")
			}
			must(t, kept.Close())
		}

		into := t.TempDir()
		store.errs = []error{outage}
		must(t, server.Restore(t.Context(), &v1.Snapshot{Spec: stored}, into))
		restored, err := os.ReadFile(filepath.Join(into, "file"))
		if !bytes.Equal(restored, data) {
			t.Errorf("restored %d other bytes: %v", len(restored), err)
		}

		store.archive[len(store.archive)/2]++
		if err := server.Restore(t.Context(), &v1.Snapshot{Spec: stored}, t.TempDir()); apierr.Code(err) != v1.Error_DATA_LOSS {
			t.Errorf("a damaged archive gives %v", err)
		}
	}
}
