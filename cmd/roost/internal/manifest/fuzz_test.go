package manifest_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/proto/codec"
)

func FuzzManifest(f *testing.F) {
	f.Add(clean)
	f.Add("x-base: &b {labels: {a: 1.10}}\nkind: actor\nmetadata:\n  <<: *b\n  name: a\nspec: {template: t}\n---\nkind: Secret\nspec:\n  value: |\n    two\n    lines\n")
	f.Add(`{"kind":"List","items":[{"kind":"Tenant","metadata":{"name":"\ud83d\ude00"}}]}` + "\n" + `[{"kind":"Pool","status":{}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := manifest.Read("file", strings.NewReader(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "file") {
				t.Fatalf("%q does not name the file", err)
			}
			return
		}
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\x00\ufeff") {
			checkReadsAs(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"), documents)
		}
		for i, document := range documents {
			shown, err := codec.MarshalJSON(document.Request)
			if err != nil {
				t.Fatal(err)
			}
			fields := strings.Replace(string(shown), "{", ",", 1)
			checkReadsAs(t, `{"kind":"`+manifest.KindName(document.Kind)+`"`+strings.Replace(fields[:2], ",}", "}", 1)+fields[2:], documents[i:i+1])
		}
	})
}

func checkReadsAs(t *testing.T, text string, want []manifest.Document) {
	t.Helper()
	got, err := manifest.Read("file", strings.NewReader(text))
	if err != nil || !slices.EqualFunc(got, want, func(a, b manifest.Document) bool { return proto.Equal(a.Request, b.Request) }) {
		t.Fatalf("%q gives %v, %v; want %v", text, got, err, want)
	}
}
