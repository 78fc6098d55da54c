package image

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

func TestAFaultyAuthFileIsExplainedAndNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"": "is empty or is not JSON, on line 1",
		"{\"auths\": {\r\n\"r.example.com\": {\"password\": \"hunter2\",}\r\n}}": "is not JSON, on line 2",
		`{"auths": {"r.example.com": {"auth": "robot:hunter2"}}}`:                "in base64",
	} {
		path := filepath.Join(t.TempDir(), "auth.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := authFile(path).Resolve(name.Registry{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
