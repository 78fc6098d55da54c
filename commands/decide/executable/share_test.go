package executable

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/roost/roost/commands/decide/decidetest"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

var testPolicy = Policy{PendingTimeout: time.Hour, HomeWorker: "w1"}

func sandboxWorker(name string, tenants ...string) *v1.Worker {
	capacity := &v1.Resources{MilliCpu: 8000, MemoryBytes: 8 << 30}
	return decidetest.Worker(name, &v1.WorkerSpec{
		MaxExecutables: 6,
		Sandbox:        &v1.SandboxPlatform{},
		Capacity:       capacity,
		TenantUids:     tenants,
	})
}

// sandboxOf takes "CPU/MEMORY".
func sandboxOf(size string) *v1.ExecutableSpec {
	cpu, memory, _ := strings.Cut(size, "/")
	return &v1.ExecutableSpec{ExecutionType: v1.ExecutableSpec_SANDBOX, Sandbox: &v1.Sandbox{Limits: &v1.Limits{Cpu: cpu, Memory: memory}}}
}

// whereabouts is a run's worker, or the limit that its message blames.
func whereabouts(run *v1.Executable) string {
	message := run.GetStatus().GetMessage()
	if _, rest, found := strings.Cut(message, "half of a worker's "); found {
		message, _, _ = strings.Cut(rest, ";")
	} else if strings.Contains(message, "capacity left") {
		message = "full"
	}
	return cmp.Or(run.GetStatus().GetWorker(), message)
}

func TestAnUntrustedTenantsRunsGetHalfOfAWorker(t *testing.T) {
	one, two := []*v1.Worker{sandboxWorker("w1")}, []*v1.Worker{sandboxWorker("w1"), sandboxWorker("w2")}
	for _, c := range []struct {
		name       string
		tenant     *v1.TenantSpec
		workers    []*v1.Worker
		runs, want string
	}{
		{"default limits", nil, one, "/ / /", "w1 w1 --cpu"},
		{"memory", nil, one, "1/3Gi 1/2Gi 1/1Gi", "w1 --memory w1"},
		{"number", nil, one, "1/1Gi 1/1Gi 1/1Gi 1/1Gi", "w1 w1 w1 --max-executables"},
		{"a lone run may fill a worker", nil, one, "8/8Gi 1/1Gi", "w1 --cpu"},
		{"but only one worker", nil, two, "8/8Gi 8/8Gi 4/4Gi", "w1 --cpu w2"},
		{"and may have small ones elsewhere", nil, two, "1/1Gi 8/8Gi", "w1 w2"},
		{"too large for any", nil, one, "1/1Gi 9/1Gi", "w1 full"},
		{"trusted", &v1.TenantSpec{Trusted: true}, one, "4/4Gi 4/4Gi 1/1Gi", "w1 w1 full"},
		{"a total replaces its own share", &v1.TenantSpec{Quotas: &v1.Quotas{Cpu: "99"}}, one, "4/1Gi 3/1Gi 1/3Gi", "w1 w1 --memory"},
		{"so does a quota of executables",
			&v1.TenantSpec{Quotas: &v1.Quotas{Executables: 9}}, one, "1/1Gi 1/1Gi 1/1Gi 1/1Gi", "w1 w1 w1 w1"},
		{"its own worker", nil, []*v1.Worker{sandboxWorker("w1", "a")}, "4/4Gi 4/4Gi", "w1 w1"},
	} {
		// A replica set makes many runs in one decision, which does not see its own events.
		for _, atOnce := range []bool{false, true} {
			w := decidetest.New(t, views.Workers(), views.Executables())
			w.Put(decidetest.Tenant("a", c.tenant))
			for _, worker := range c.workers {
				w.Put(worker)
			}
			if got := createRuns(w, strings.Fields(c.runs), atOnce); got != c.want {
				t.Errorf("%s, at once %v: got %q, want %q", c.name, atOnce, got, c.want)
			}
		}
	}
}

func createRuns(w *decidetest.World, sizes []string, atOnce bool) string {
	stamp := decision.Stamp{Ref: kinds.ReplicaSet.Ref("a", "set"), Time: w.Now}
	plan := testPolicy.Plan(w.State(), stamp)
	for i, size := range sizes {
		plan.Create(kinds.Executable.Ref("a", fmt.Sprint(i)), &v1.ExecutableCreated{Spec: sandboxOf(size)})
		if !atOnce || i == len(sizes)-1 {
			for _, fact := range plan.Facts {
				w.Apply(fact.Ref, fact.Event)
			}
			plan = testPolicy.Plan(w.State(), stamp)
		}
	}
	var all []string
	for i := range sizes {
		all = append(all, whereabouts(w.State().Executable("a", fmt.Sprint(i))))
	}
	return strings.Join(all, " ")
}

func TestAWaitingRunSaysWhyAndStartsWhenItsShareHasRoom(t *testing.T) {
	w := decidetest.New(t, views.Workers(), views.Executables())
	w.Put(decidetest.Tenant("a", nil), decidetest.Tenant("b", nil), decidetest.Tenant("c", nil), sandboxWorker("w1"))
	create := func(tenant, name string) kinds.Ref {
		ref := kinds.Executable.Ref(tenant, name)
		if _, err := w.Send(Verbs(testPolicy), subjects.Create, ref, &v1.CreateExecutableRequest{Spec: sandboxOf("4/1Gi")}); err != nil {
			t.Fatal(err)
		}
		return ref
	}
	placeAgain := func(ref kinds.Ref, wantEvents, want string) {
		t.Helper()
		events, err := w.Send(Verbs(testPolicy), subjects.Place, ref, &v1.PlaceExecutableRequest{})
		if got := whereabouts(w.State().Executable(ref.Tenant, ref.Name)); err != nil || events != wantEvents || got != want {
			t.Fatalf("%s: got %q and %q with %v, want %q and %q", ref, events, got, err, wantEvents, want)
		}
	}
	first, second, other := create("a", "first"), create("a", "second"), create("b", "other")
	placeAgain(other, "", "w1")
	placeAgain(second, "", "--cpu")
	w.Apply(first, &v1.ExecutableFinished{})
	third := create("c", "third")
	placeAgain(second, "ExecutableWaiting", "full")
	placeAgain(second, "", "full")
	w.Apply(third, &v1.ExecutableFinished{})
	placeAgain(second, "ExecutablePlaced ExecutableStarting", "w1")
}
