package manifest_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const clean = `kind: Template
metadata:
  name: web
  labels: {version: "1.10", canary: "no"}
spec:
  executable:
    executablePath: /bin/café
    args: ["007", "true"]
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := &v1.CreateTemplateRequest{
		Metadata: &v1.Metadata{Name: "web", Labels: map[string]string{"version": "1.10", "canary": "no"}},
		Spec:     &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutablePath: "/bin/café", Args: []string{"007", "true"}}},
	}
	utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	const asJSON = `{"kind":"template",	"metadata":{"name":"web","labels":{"version":"1.10","canary":"no"}},
		"spec":{"executable":{"executable_path":"\/bin\/caf\u00e9","args":["007","true"]}}}`
	for name, text := range map[string]string{
		"clean":           clean,
		"Windows":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          utf16,
		"unquoted":        strings.ReplaceAll(clean, `"`, ""),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"merge":           strings.Replace(clean, `{version: "1.10", `, `{<<: &base {version: "1.10", canary: "yes"}, `, 1),
		"JSON":            asJSON,
		"joined files":    "\ufeff# one\n---\n\ufeff" + clean,
		"anchor holder":   "x-args: &args [007, true]\n---\nx-v: &v 1.10\n" + strings.NewReplacer(`["007", "true"]`, "*args", `"1.10"`, "*v").Replace(clean),
		"printed list":    `{"items":[` + asJSON + `],"position":"3"}`,
		"JSON lines":      `{"items":[]}` + "\r\n" + strings.NewReplacer(`"1.10"`, "1.10", `"true"`, "true").Replace(asJSON),
		"JSON list":       "[" + asJSON + "]",
	} {
		documents, err := manifest.Read("f", strings.NewReader(text))
		if err != nil || len(documents) != 1 || documents[0].Kind != kinds.Template || !proto.Equal(documents[0].Request, want) {
			t.Errorf("%s gave %v, %v", name, documents, err)
		}
	}
}

func TestFaultsNameFileLineAndField(t *testing.T) {
	var creatable []string
	for _, kind := range kinds.All() {
		if kind.CreateType() != nil {
			creatable = append(creatable, string(kind.ObjectType().Descriptor().Name()))
		}
	}
	choices := strings.Join(creatable, ", ")
	for text, want := range map[string]string{
		"": "f holds no documents",
		clean + "    env:\n    - name: A\n    - nme: B\n  start_timeout: 5\n---\nkind: Actr\n---\nspec: {}\n": `f:11: spec.executable.env[1].nme: unknown field; did you mean "name"?
f:12: spec.startTimeout: must be a duration with a unit, such as "30s" or "5m", not "5"
f:14: kind: must be one of ` + choices + `, not "Actr"
f:16: kind: is required: one of ` + choices,
		"kind: Actor\nmetadata:\n  name: a\n  name: b\n": "f:3: metadata.name: is given twice",
		"kind: Actor\nmetadata:\n\tname: a\n":            "f:3: found character that cannot start any token: it is indented with a tab",
		"```yaml\n" + clean:                              "f:1: found character that cannot start any token: remove the ```",
		"kind:\u00a0Actor\nspec: {}\n":                   "f:1: mapping values are not allowed in this context: it has a no-break space",
		"kind: Actor\n\nspec: *s\n":                      "f:3: unknown anchor",
		"kind: Actor\n# caf\xe9\n":                       "f is not UTF-8 on line 2",
		clean + clean:                                    "f:1: kind: is given twice; put a line of ---",
		"kind: Actor\nspec:\n  template: !env T\n":       "f:3: a tag means nothing",
		"{\"kind\": \"Actor\"}\n{\"kind\": \"Actor\",\n\"x\": \"\\ud83d\\ude00\"}": "f:3: x: unknown field",
		"{\"kind\": \"Actor\",\n\"spec\": {}\n\"x\": 1}":                           "f:3: it is not JSON",
		"a: &a [*a]\n": "f:1: nested more than 32 levels deep",
	} {
		if _, err := manifest.Read("f", strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got: %v\nwant: %s", err, want)
		}
	}
}

func TestASecretThatYAMLMisreadsIsRefusedAndNotShown(t *testing.T) {
	for _, value := range []string{"!hunter2", "*hunter2", "&hunter2", "#hunter2", "", `""`, "~"} {
		_, err := manifest.Read("f", strings.NewReader("kind: Secret\nmetadata: {name: s}\nspec:\n  value: "+value+"\n"))
		if err == nil || !strings.HasPrefix(err.Error(), "f:4: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", value, err)
		}
	}
}

func TestWhatTheServerMadeIsKnownByItsPrint(t *testing.T) {
	for text, want := range map[string]bool{
		"kind: Executable\nmetadata: {labels: {pool: p}, annotations: {item: i}}": true,
		"kind: Actor\nmetadata: {labels: {pool: p}, annotations: {pool: p}}":      true,
		"kind: Token\nspec: {scope: CONSOLE}":                                     true,
		"kind: Snapshot":                                                          true,
		"kind: Token\nspec: {scope: READ}":                                        false,
		"kind: Executable\nmetadata: {annotations: {item: i}}":                    false,
		"kind: Actor\nmetadata: {labels: {pool: p}}":                              false,
	} {
		documents, err := manifest.Read("f", strings.NewReader(text+"\nstatus: {message: m}\n---\n"+text))
		if err != nil {
			t.Fatal(text, err)
		}
		if printed, written := documents[0].ServerMade(), documents[1].ServerMade(); printed != want || written {
			t.Errorf("%s: %t as printed, and %t as written", text, printed, written)
		}
	}
}
