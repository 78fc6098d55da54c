package snapshots

import (
	"io"
	"testing"

	"github.com/roost/roost/events/blob"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestADeposedServersLateUploadReplacesNothing(t *testing.T) {
	ctx, store, folder := t.Context(), Store{blob.Dir(t.TempDir())}, Folder{"area", "name"}
	if err := store.Blobs.MakeFolder(ctx, folder.TenantPrefix); err != nil {
		t.Fatal(err)
	}
	var logged *v1.SnapshotContent
	_, err := store.Store(ctx, folder, v1.SnapshotSpec_DATA, func(late io.Writer) (err error) {
		logged, err = store.Store(ctx, folder, v1.SnapshotSpec_DATA, func(to io.Writer) error {
			_, err := io.WriteString(to, "the new writer's")
			return err
		})
		if err == nil {
			_, err = io.WriteString(late, "the old writer's")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	object, err := store.Open(ctx, folder, logged.GetDigest())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = object.Close() }()
	if text, err := io.ReadAll(object); string(text) != "the new writer's" {
		t.Fatalf("%q, %v", text, err)
	}
}
