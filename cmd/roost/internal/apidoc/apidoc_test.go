package apidoc

import (
	"maps"
	"testing"
)

func TestCommentsGoWithWhatFollowsThem(t *testing.T) {
	got := map[string]string{}
	readComments(`// On nothing.

// A box,
// of two lines.
message Box {
  enum State {
    // Shut.
    CLOSED = 0;
  }
  message Empty {}
  oneof lid {
    // Flat.
    bool flat = 1;
  }
  // By name; a = b.
  map<string, string> labels = 2 [(always_present) = true];
}
// Last.
message Other {}
`, got)
	maps.DeleteFunc(got, func(_, comment string) bool { return comment == "" })
	want := map[string]string{"Box": "A box, of two lines.", "Box.State.CLOSED": "Shut.", "Box.flat": "Flat.", "Box.labels": "By name; a = b.", "Other": "Last."}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
