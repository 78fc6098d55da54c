package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/roost/roost/commands/api/query"
	"github.com/roost/roost/commands/decide/application"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

var applicationNames = []string{"p", "q", "r"}

func (b *fixture) drawApplicationStep(t *rapid.T) step {
	one := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	request := func(subject, body string) step { return b.requestStep("acme."+subject, "", body) }
	name, labels := one("application", applicationNames...), one("labels", `{}`, `{"x":"1"}`, `{"x":"1","y":"2"}`)
	switch rapid.IntRange(0, 9).Draw(t, "application step") {
	case 0:
		return request("application.delete", `{"name":"`+name+`"}`)
	case 1:
		return request("actor.update", `{"updateMask":"labels","metadata":{"name":"`+one("actor", actorNames...)+`","labels":`+labels+`}}`)
	case 2:
		return request("executable.update", `{"metadata":{"name":"`+one("run", "a", "b")+`","labels":`+labels+`}}`)
	case 3:
		return request(one("verb", "pool.create", "pool.update"), `{"metadata":{"name":"o","labels":`+labels+`}}`)
	case 4:
		worker, unreachable := one("worker", "w", "v"), rapid.Bool().Draw(t, "unreachable")
		return func() string {
			return errorCode(b.send("", kinds.Worker, subjects.Report, &v1.ReportWorkerRequest{Name: worker, Unreachable: unreachable}))
		}
	}
	var declared []string
	all := []string{"actor/a", "actor/b", "executable/b", "replicaset/s", "pool/o", "application/q", "application/r"}
	for _, word := range rapid.SliceOfNDistinct(rapid.SampledFrom(all), 0, 2, rapid.ID).Draw(t, "declared") {
		declared = append(declared, `{"kind":"`+strings.Replace(word, "/", `","name":"`, 1)+`"}`)
	}
	body := fmt.Sprintf(`{"metadata":{"name":%q,"labels":%s},"spec":{"core":%q,"parent":%q,"components":[%s]%s}}`,
		name, labels, one("core", "", "", "a"), one("parent", "", "", "", "p"), strings.Join(declared, ","),
		one("selector", "", `,"selector":{"matchLabels":{"x":"1"}}`,
			`,"selector":{"matchLabels":{"x":"1","y":"2"},"kinds":["actor"]}`,
			`,"selector":{"matchLabels":{"replicaset":"s"}}`))
	return func() string {
		if code := request("application.create", body)(); code != "ALREADY_EXISTS" {
			return code
		}
		return request("application.update", body)()
	}
}

// all reads every object of the kinds, as queries return them.
func (b *fixture) all(wanted ...kinds.Kind) (objects []kinds.Object) {
	b.t.Helper()
	for _, kind := range wanted {
		page, err := b.store.List(projections.ListFilter{Kind: kind}, projections.Paging{})
		must(b.t, err)
		for _, wire := range page.Items {
			object := kind.New()
			must(b.t, proto.Unmarshal(wire, object))
			objects = append(objects, object)
		}
	}
	return objects
}

func (b *fixture) reconcileApplication(name string) {
	_ = b.send("acme", kinds.Application, subjects.Reconcile, &v1.ReconcileApplicationRequest{Name: name}) // it may not exist
}

// checkApplications compares the logged statuses and the components with the model's. Only
// a change of a worker may need the controller; all else is logged with its cause.
func (b *fixture) checkApplications(workersChanged bool) {
	b.t.Helper()
	for _, name := range applicationNames {
		if workersChanged {
			b.reconcileApplication(name)
		}
	}
	m := model{objects: b.all(append(kinds.Components(), kinds.Worker)...)}
	for _, name := range applicationNames {
		var app *v1.Application
		b.read(func(s views.State) { app = s.Application("acme", name) })
		if app == nil {
			continue
		}
		page, err := b.store.ListDerived(query.Components(kinds.RefOf(app), "", application.WakeCheck), projections.Paging{})
		must(b.t, err)
		status := app.GetStatus()
		got := modelStatus{modelState: modelState{status.GetState(), status.GetStale()}, counts: status.GetCounts()}
		if fault := status.GetFault(); fault != nil {
			got.fault = fault.GetKind() + "/" + fault.GetName()
		}
		for _, wire := range page.Items {
			var c v1.Component
			must(b.t, proto.Unmarshal(wire, &c))
			got.rows = append(got.rows, fmt.Sprint(c.GetKind(), "/", c.GetName(), " ", modelState{c.GetState(), c.GetStale()}))
		}
		if want := m.application(app); got.String() != want.String() {
			b.t.Fatalf("application %s is\n%s, and the model says\n%s\nfor %v", name, got, want, m.objects)
		}
	}
}

// What happens to components between the steps of a scan counts, on either side of where it stands.
func TestAScanGoesInStepsAndIsNeverReadyEarly(t *testing.T) {
	const actors = 700
	b := readyFixture(t)
	actor := func(verb string, number int, label string) {
		t.Helper()
		body := fmt.Sprintf(`{"metadata":{"name":"a%03d","labels":{"app":%q}},"spec":{"template":"t"}}`, number, label)
		if verb == "update" {
			body = `{"updateMask":"labels",` + body[1:]
		}
		if code := codeOf(b.request("acme.actor."+verb, "", body)()); code != "" {
			t.Error(body, code)
		}
	}
	var creates errgroup.Group
	creates.SetLimit(50)
	for i := range actors {
		creates.Go(func() error { actor("create", i, []string{"even", "odd"}[i%2]); return nil })
	}
	must(t, creates.Wait())
	status := func() (status *v1.ApplicationStatus) {
		b.read(func(s views.State) { status = s.Application("acme", "p").GetStatus() })
		return status
	}
	finish := func(subject, body string, meanwhile func(step int)) {
		t.Helper()
		if code := codeOf(b.request("acme.application."+subject, "", body)()); code != "" {
			t.Fatal(code)
		}
		if status().GetSurvey() == nil {
			t.Fatalf("%s took one step", subject)
		}
		for step := 0; status().GetSurvey() != nil; step++ {
			if state := status().GetState(); state != v1.Application_PROGRESSING {
				t.Fatalf("it is %s in step %d", state, step)
			}
			b.stop()
			b.start()
			meanwhile(step)
			b.reconcileApplication("p")
		}
		b.checkApplications(false)
	}
	spec := func(label string) string {
		return `{"metadata":{"name":"p"},"spec":{"selector":{"matchLabels":{"app":"` + label + `"}}}}`
	}
	finish("create", spec("even"), func(step int) {
		actor("update", actors-1-step, "even")
		actor("update", step, "other")
	})
	finish("update", spec("odd"), func(step int) { actor("update", 10+step, []string{"odd", "even"}[step%2]) })
	if got := status(); got.GetState() != v1.Application_READY || got.GetCounts().GetTotal() < actors/2-5 {
		t.Errorf("the status is %v", got)
	}
	finish("delete", `{"name":"p"}`, func(step int) { actor("create", actors+step, "odd") })
	b.read(func(s views.State) {
		if left := s.Members(kinds.Application.Ref("acme", "p"), kinds.Ref{}, 1); status() != nil || len(left) > 0 {
			t.Errorf("%v and %v are left", status(), left)
		}
	})
	_, err := b.store.Verify(t.Context())
	must(t, err)
}

// A commit takes only so many statuses along, but no query finds the others READY.
func TestApplicationsLeftDirtyAreNotReady(t *testing.T) {
	const count = 300
	b := readyFixture(t)
	b.request("acme.actor.create", "", create("a"))()
	var replies []func() string
	for i := range count {
		replies = append(replies, b.request("acme.application.create", "",
			fmt.Sprintf(`{"metadata":{"name":"p%d"},"spec":{"components":[{"kind":"actor","name":"a"}]}}`, i)))
	}
	for i, reply := range replies {
		reply()
		b.reconcileApplication(fmt.Sprint("p", i))
	}
	ready := func() int {
		return len(slices.DeleteFunc(b.all(kinds.Application), func(app kinds.Object) bool {
			state, _ := kinds.Application.Status(app)
			return state != "READY"
		}))
	}
	if got := ready(); got != count {
		t.Fatalf("%d are READY", got)
	}
	var leftDirty bool
	stop := b.store.Listen(func(event projections.Applied) { leftDirty = leftDirty || event.LeftDirty })
	b.request("acme.actor.delete", "", `{"name":"a"}`)()
	stop()
	b.read(func(s views.State) {
		if logged := s.Count(kinds.Application, views.InState("READY")); logged != count-256 || ready() != 0 || !leftDirty {
			t.Errorf("%d are logged as READY, queries find %d, and the controller is told: %t", logged, ready(), leftDirty)
		}
	})
}

func (b *fixture) showApplication(name string) string {
	for _, object := range b.all(kinds.Application) {
		if app, _ := object.(*v1.Application); app.GetMetadata().GetName() == name {
			status := app.GetStatus()
			return strings.TrimSpace(fmt.Sprint(status.GetState(), " ", status.GetReason(), " ",
				status.GetFault().GetName(), " ", status.GetFault().GetReason()))
		}
	}
	return "none"
}

// The fixture's worker runs no sandboxes.
func TestASleeperThatMayFallBackToAProcessIsReady(t *testing.T) {
	b := readyFixture(t)
	for name, c := range map[string]struct{ fallbacks, want string }{
		"lenient": {`["PROCESS"]`, "READY Ready"},
		"strict":  {`[]`, "PROGRESSING WaitingForComponents strict CannotWake"},
	} {
		for _, step := range [][2]string{
			{"template", `{"executable":{"executablePath":"true","executionType":"SANDBOX","fallbackExecutionTypes":` + c.fallbacks + `}}`},
			{"actor", `{"template":"` + name + `"}`},
			{"application", `{"components":[{"kind":"actor","name":"` + name + `"}]}`},
		} {
			if code := codeOf(b.request("acme."+step[0]+".create", "", `{"metadata":{"name":"`+name+`"},"spec":`+step[1]+`}`)()); code != "" {
				t.Fatal(step, code)
			}
		}
		if got := b.showApplication(name); got != c.want {
			t.Errorf("%s is %s, want %s", name, got, c.want)
		}
	}
}
