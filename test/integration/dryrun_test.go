package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/roost/roost/commands/access"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// dryRun sends steps, each a subject and a body, and returns what each would do: "changes", "nothing" or an error's code.
func (b *fixture) dryRun(caller access.Caller, steps ...string) (outcomes []string) {
	b.t.Helper()
	for i, step := range steps {
		subject, body, _ := strings.Cut(step, " ")
		words := strings.Split(subject, ".")
		steps[i] = fmt.Sprintf(`{"tenant":%q,"kind":%q,"verb":%q,"codeBytes":5000,"request":%s}`, words[0], words[1], words[2], body)
	}
	var reply v1.RehearsalReply
	text := b.requestAs(caller, "_.commands.rehearse", "", `{"steps":[`+strings.Join(steps, ",")+`]}`)()
	must(b.t, protojson.Unmarshal([]byte(text), &reply))
	if reply.GetError() != nil {
		b.t.Fatal(text)
	}
	for _, outcome := range reply.GetOutcomes() {
		switch {
		case outcome.GetError() != nil:
			outcomes = append(outcomes, outcome.GetError().GetCode().String())
		case outcome.GetChanges():
			outcomes = append(outcomes, "changes")
		default:
			outcomes = append(outcomes, "nothing")
		}
	}
	return outcomes
}

func TestADryRunAssumesTheWorkBetweenItsStepsAndLogsNothing(t *testing.T) {
	b := readyFixture(t)
	b.do("acme.actor.create", create("a"))
	b.do("acme.actor.resume", `{"name":"a"}`)
	digest := "sha256:" + strings.Repeat("a", 64)
	withCode := `{"metadata":{"name":"t"},"spec":{"executable":{"executablePath":"x"},"code":{"digest":"` + digest + `"}}}`
	before := b.store.Head()
	var steps, want []string
	for _, c := range [][2]string{
		{`_.tenant.create {"metadata":{"name":"new"}}`, "changes"},
		{`new.secret.create {"metadata":{"name":"k"},"spec":{"value":"v"}}`, "changes"}, // the tenant is ready, and has no key
		{"new.template.create " + withCode, "changes"},                                  // the code is not uploaded
		{`_.tenant.create {"metadata":{"name":"small"},"spec":{"quotas":{"snapshotBytes":"1000"}}}`, "changes"},
		{"small.template.create " + withCode, "RESOURCE_EXHAUSTED"},
		{"acme.actor.create " + create("a"), "ALREADY_EXISTS"},
		{`acme.actor.resume {"name":"a"}`, "nothing"},
		{`acme.actor.delete {"name":"a","force":true}`, "changes"},
		{"acme.actor.create " + create("a"), "changes"}, // its worker has not released the first one
		{`acme.actor.report {"name":"a"}`, "PERMISSION_DENIED"},
	} {
		steps, want = append(steps, c[0]), append(want, c[1])
	}
	if got := b.dryRun(access.Admin(), steps...); !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	if head := b.store.Head(); head != before {
		t.Errorf("the log went from %+v to %+v", before, head)
	}
	_, err := b.store.Verify(t.Context())
	must(t, err)
}

func TestADryRunHasItsCallersRights(t *testing.T) {
	b := readyFixture(t)
	got := b.dryRun(b.tenantCaller(), `acme.pool.create {"metadata":{"name":"p"}}`, `_.tenant.create {"metadata":{"name":"x"}}`)
	if want := []string{"changes", "PERMISSION_DENIED"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADryRunMustBeUTF8(t *testing.T) {
	b := readyFixture(t)
	expect(t, b.request("_.commands.rehearse", "", "{}")(), "")
	expect(t, b.request("_.commands.rehearse", "", "{\xff}")(), "INVALID_ARGUMENT")
}
