package projections

import (
	"bytes"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"
)

func TestSparseAgreesWithSingleRows(t *testing.T) {
	keys := rapid.SliceOf(rapid.SliceOfN(rapid.ByteRange(0, 2), 1, 3))
	rapid.Check(t, func(t *rapid.T) {
		db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
		if err != nil {
			t.Fatal(err)
		}
		r := &reader{source: db}
		for _, key := range keys.Draw(t, "stored") {
			r.fail(db.Set(key, key, pebble.NoSync))
		}
		asked := keys.Draw(t, "asked")
		var want [][]byte
		for _, key := range asked {
			want = append(want, r.row(key))
		}
		if got := r.sparseRows(asked); !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("got %v, want %v", got, want)
		}
		r.fail(r.close())
		if r.fail(db.Close()); r.err != nil {
			t.Fatal(r.err)
		}
	})
}
