package projections

import (
	"bytes"
	"encoding/base64"
	"testing"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func FuzzPageToken(f *testing.F) {
	head := events.Head{LogID: "log", Position: 9}
	f.Add("a\x00acme\x00", "state=READY", "a\x00acme\x00", "", uint64(7), []byte("a1"), "")
	f.Add("ab", "c", "a", "bc", uint64(0), []byte{}, scan{prefix: []byte("ab"), filter: "c"}.token(head, 1, nil))
	f.Fuzz(func(t *testing.T, prefix, filter, otherPrefix, otherFilter string, position uint64, from []byte, given string) {
		query, other := scan{prefix: []byte(prefix), filter: filter}, scan{prefix: []byte(otherPrefix), filter: otherFilter}
		token := query.token(head, position, from)
		if gotPosition, gotFrom, err := query.readToken(head, token); err != nil || gotPosition != position || !bytes.Equal(gotFrom, from) {
			t.Fatalf("its own token gave %d, %q, %v", gotPosition, gotFrom, err)
		}
		if _, _, err := other.readToken(head, token); (err == nil) != (prefix == otherPrefix && filter == otherFilter) {
			t.Fatalf("a query of %q and %q gave %v", otherPrefix, otherFilter, err)
		}
		if _, _, err := query.readToken(events.Head{LogID: "restored"}, token); err == nil {
			t.Fatal("another log took the token")
		}
		position, from, err := query.readToken(head, given)
		if err != nil && apierr.Code(err) != v1.Error_INVALID_ARGUMENT {
			t.Fatalf("the refusal is %v", err)
		}
		raw, _ := base64.RawURLEncoding.DecodeString(given)
		if err == nil && given != "" && query.token(head, position, from) != base64.RawURLEncoding.EncodeToString(raw) {
			t.Fatalf("%q was taken, and the query would not give it", given)
		}
	})
}
