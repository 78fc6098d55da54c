package codec_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func decode(format codec.Format, body string, into proto.Message) error {
	var faults apierr.Faults
	if err := format.Decode([]byte(body), into, &faults); err != nil {
		return err
	}
	return faults.Err()
}

func utf16LE(text string) string {
	return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
}

func TestSpellingsGiveOneMessage(t *testing.T) {
	want := &v1.CreateTemplateRequest{Spec: &v1.TemplateSpec{
		Access: v1.TemplateSpec_PUBLIC, StartTimeout: durationpb.New(5 * time.Minute), Executable: &v1.ExecutableSpec{ExecutablePath: "sh"},
	}}
	const clean = `{"spec":{"access":"PUBLIC","startTimeout":"300s","executable":{"executablePath":"sh"}}}`
	for _, body := range []string{
		clean, "\ufeff" + clean + "\r\n", utf16LE(clean),
		`{"spec":{"access":"public","start_timeout":"5m","executable":{"executable_path":"sh","args":null}},"wait":null}`,
		`{"spec":{"access":2,"startTimeout":"4m60.0s","executable":{"executablePath":"\u0073h"}}}`,
	} {
		var got v1.CreateTemplateRequest
		if err := decode(codec.JSON, body, &got); err != nil || !proto.Equal(&got, want) {
			t.Errorf("%q gave %v, %v", body, &got, err)
		}
	}
	for _, number := range []string{`12`, `"12"`, `12.0`, `1.2e1`} {
		var got v1.ChangesRequest
		if err := decode(codec.JSON, `{"after":`+number+`}`, &got); err != nil || got.GetAfter() != 12 {
			t.Errorf("%s gave %v, %v", number, &got, err)
		}
	}
}

func TestEveryFaultIsReportedWithItsPath(t *testing.T) {
	err := decode(codec.JSON, `{
		"metadata": {"name": 7, "labels": {"a": [], "b": "x", "b": "y"}, "version": -1},
		"spec": {"acess": "PUBLIC", "access": "open", "startTimeout": 30, "start_timeout": "1s",
		         "executable": {"args": ["a", true], "env": [{"name": "A"}, {"nme": "B"}], "command": "x"}},
		"wait": "soon"}`, &v1.CreateTemplateRequest{})
	var got []string
	for _, field := range apierr.From(err).GetFields() {
		got = append(got, field.GetPath()+": "+field.GetMessage())
	}
	want := []string{
		`metadata.name: must be a string, not 7`,
		`metadata.labels[a]: must be a string, not a list`,
		`metadata.labels[b]: is given twice`,
		`metadata.version: must be a whole number, 0 or more, not -1`,
		`spec.acess: unknown field; did you mean "access"?`,
		`spec.access: must be one of PRIVATE, PUBLIC, not "open"`,
		`spec.startTimeout: must be a duration with a unit, such as "30s" or "5m", not 30`,
		`spec.executable.args[1]: must be a string, not true`,
		`spec.executable.env[1].nme: unknown field; did you mean "name"?`,
		`spec.executable.command: unknown field; choose from executablePath, workingDirectory, args, env, envFiles, executionType, fallbackExecutionTypes, ` +
			`ambientEnvironment, stop, healthProbes, pemCertificates, terminal, ports, stopGracePeriod, workerSelector, sandbox`,
		`wait: must be a duration with a unit, such as "30s" or "5m", not "soon"`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}

func TestUnreadableBodies(t *testing.T) {
	for body, want := range map[string]string{
		`{"name":`:                    "not JSON",
		`{"name":"a",}`:               "not JSON",
		`{} {}`:                       "more follows",
		`["a"]`:                       "must be a JSON object, not a list",
		"{\n\"name\":\"caf\xe9\"}":    "not UTF-8 on line 2",
		strings.Repeat(`{"a":`, 1000): "nested too deeply",
		strings.Repeat(" ", codec.MaxBodyBytes+1): "too large",
	} {
		err := decode(codec.JSON, body, &v1.GetRequest{})
		if apierr.Code(err) != v1.Error_INVALID_ARGUMENT || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v, want %q", body, err, want)
		}
	}
}

func TestFaultsAreBounded(t *testing.T) {
	body := `{"spec":{"executable":{"args":[` + strings.Repeat("1,", 10_000) + `1]}}}`
	if fields := apierr.From(decode(codec.JSON, body, &v1.CreateTemplateRequest{})).GetFields(); len(fields) != apierr.MaxFaults {
		t.Errorf("got %d faults", len(fields))
	}
}

func TestBinaryBodiesHideNothing(t *testing.T) {
	spec := &v1.TemplateSpec{Access: 9, StartTimeout: &durationpb.Duration{Seconds: 1, Nanos: -1}}
	spec.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	wire, err := proto.Marshal(&v1.CreateTemplateRequest{Spec: spec})
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, field := range apierr.From(decode(codec.Protobuf, string(wire), &v1.CreateTemplateRequest{})).GetFields() {
		paths = append(paths, field.GetPath())
	}
	if want := []string{"spec.access", "spec.startTimeout", "spec.#99"}; !slices.Equal(paths, want) {
		t.Errorf("got faults at %q, want %q", paths, want)
	}
	if err := decode(codec.Protobuf, `{"name":"a"}`, &v1.GetRequest{}); apierr.Code(err) != v1.Error_INVALID_ARGUMENT {
		t.Errorf("JSON as protobuf gave %v", err)
	}
}
