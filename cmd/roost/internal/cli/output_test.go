package cli

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestPrintedTextIsHarmlessAndReadsBackTheSame(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"\n", " ", "\t", "\r", "a", "\x1b[2J", "\x00", "\x7f", "\u0085", "\u009b", "\u00a0", "\u2028", "\u202e", "\ufeff", "\U000e0001", "😀",
		"null", "~", "<<", "1.10", "---", "#", ": ", "- ", "'", `"`, `\`, "!", "*", "|", "{{",
	})
	text := rapid.Map(rapid.SliceOfN(pieces, 0, 5), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOfN(text, text, 1, 20).Draw(t, "annotations")
		actor := &v1.Actor{Metadata: &v1.Metadata{Name: "a", Annotations: want}}
		var asYAML, asJSON strings.Builder
		if err := (&app{out: &asYAML, format: formatYAML}).printMessage(&v1.ActorList{Items: []*v1.Actor{actor}}); err != nil {
			t.Fatal(err)
		}
		if err := (&app{out: &asJSON, format: formatJSON}).printMessage(actor.GetMetadata()); err != nil {
			t.Fatal(err)
		}
		if printed := asYAML.String() + asJSON.String(); strings.ContainsAny(printed, "\t\r\x1b\x00\x7f\u0085\u009b\u2028\u202e\ufeff\U000e0001") {
			t.Fatalf("printed %q", printed)
		}
		documents, err := manifest.Read("f", strings.NewReader(asYAML.String()))
		if err != nil || !maps.Equal(documents[0].Request.GetMetadata().GetAnnotations(), want) {
			t.Fatalf("%q reads as %v, %v", &asYAML, documents, err)
		}
		var got struct{ Annotations map[string]string }
		if err := json.Unmarshal([]byte(asJSON.String()), &got); err != nil || !maps.Equal(got.Annotations, want) {
			t.Fatalf("%q reads as %v, %v", &asJSON, got, err)
		}
	})
}
