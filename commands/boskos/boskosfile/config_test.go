package boskosfile

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

const sample = `resources:
- type: project
  state: dirty
  names: [p1, 2]
- Type: project
  NAMES: [p3]
  comment: Boskos ignores this
- type: GKE cluster
  max-count: 9
- type: GKE cluster
  min-count: 1
  max-count: 3
  lifespan: 60000000000
  needs: {project: 1}
  config: {type: Builder, content: text}
  roost:
    reaper:
    builder: true
    cleaner: false
    lease-ttl: 5m
`

func parseFile(t *testing.T, content []byte) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	text, err := ReadConfigText(path)
	if err != nil {
		return nil, err
	}
	return ParseConfig("f", text)
}

func inConfigMap(text string) string {
	return "kind: ConfigMap\ndata:\n  notes: other text\n  config: |\n    " + strings.ReplaceAll(text, "\n", "\n    ")
}

func TestAConfigMeansTheSameHoweverItIsSaved(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	cluster := &v1.PoolSpec{
		Type: "GKE cluster", MinCount: 1, MaxCount: 3, Lifespan: durationpb.New(time.Minute), Needs: map[string]uint32{"project": 1},
		Config: &v1.PoolSpec_Config{Type: "Builder", Content: "text"}, Reaper: &v1.Reaper{}, Builder: &v1.ChoreSpec{}, LeaseTtl: durationpb.New(5 * time.Minute),
	}
	for name, content := range map[string]string{
		"plain": sample, "Windows": "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": string(wide),
		"ConfigMap": "kind: Namespace\n---\n" + inConfigMap(sample), "quoted": `{"kind":"ConfigMap","data":{"c":` + strconv.Quote(sample) + `}}`,
	} {
		config, err := parseFile(t, []byte(content))
		if err != nil || len(config.Types) != 2 {
			t.Fatalf("%s: %v", name, err)
		}
		var listed []string
		for _, each := range config.Types[0].Listed {
			listed = append(listed, each.GetName()+" "+each.GetInitialPhase())
		}
		if got := strings.Join(listed, ", "); got != "p1 dirty, 2 dirty, p3 free" || !proto.Equal(config.Types[1].Spec, cluster) {
			t.Errorf("%s gives %s and %v", name, got, config.Types[1].Spec)
		}
	}
}

func TestEveryFaultHasItsLine(t *testing.T) {
	const faulty = `resources:
- names: [a]
- type: s
  max-count: 1
  names:
  - b
  - b
  - No_Good
- type: d
  min-count: 3
  max-count: 2
  lifespan: soon
  needs:
    s: 1
    ghost: 1
- type: e
  max-count: many
  roost:
    raeper: true
    janitor:
      timeout: 5
      executable: {args: [x]}
`
	want := []struct {
		line int
		text string
	}{
		{2, "type is required"}, {4, "max-count must be unset"}, {7, `the name "b" is on line`}, {8, `the name "No_Good" must be`},
		{10, "min-count: is 3"}, {12, "lifespan must be a duration"}, {14, `needs times max-count come to 2 of type "s", which has 1`},
		{15, `the needed type "ghost"`}, {17, "max-count must be a whole number"}, {19, `roost.raeper: unknown field; did you mean "reaper"?`},
		{21, "roost.janitor.timeout: must be a duration"}, {22, "roost.janitor.executable.executablePath: is required"},
	}
	for offset, text := range map[int]string{0: faulty, 4: inConfigMap(faulty)} {
		_, err := parseFile(t, []byte(text))
		got := strings.Split(fmt.Sprint(err), "\n")
		if len(got) != len(want) {
			t.Fatalf("want %d faults, got:\n%v", len(want), err)
		}
		for i, fault := range want {
			if prefix := fmt.Sprintf("f:%d: %s", fault.line+offset, fault.text); !strings.HasPrefix(got[i], prefix) {
				t.Errorf("got %s\nwant %s", got[i], prefix)
			}
		}
	}
	for text, want := range map[string]string{"": "no list of resources", "resources: []": "at least one entry", "resources:\n- a\n b: c": "line 3"} {
		if _, err := parseFile(t, []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestFaultyImports(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                       `neither "Resources"`,
		"{\n\"items\": [\n}":       "state.json:3: invalid character",
		"{\n\"Resources\": [7]\n}": "state.json:2: json: cannot unmarshal number",
		`{"Resources":[{"name":"a"},{"name":"a","type":"t"},{"name":"A_b","type":"t"}]}`: `(?s)1: "a" has no type.*2: "a" is given twice.*3: the name "A_b"`,
	} {
		path := filepath.Join(t.TempDir(), "state.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadState(path); !regexp.MustCompile(want).MatchString(fmt.Sprint(err)) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
	}
}
