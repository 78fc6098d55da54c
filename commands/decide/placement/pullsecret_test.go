package placement

import (
	"cmp"
	"strings"
	"testing"

	"github.com/roost/roost/commands/decide/decidetest"
	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestAWorkerMustServeTheOwnerOfAPullSecret(t *testing.T) {
	const refusal = `its pull secret is of tenant "owner"`
	for _, c := range []struct {
		// Each worker is named for the tenants that it serves. An earlier one has more slots.
		workers, secret, want string
	}{
		{"user any", "hub", "any"},
		{"user user,owner", "hub", "user,owner"},
		{"user owner", "hub", refusal},
		{"user any", "", "user"},
	} {
		w := decidetest.New(t, views.Workers(), views.Actors(), views.Executables(), views.Snapshots())
		program := &v1.ExecutableSpec{
			ExecutionType: v1.ExecutableSpec_SANDBOX,
			Sandbox:       &v1.Sandbox{Image: "hub/image", PullSecret: c.secret},
		}
		w.Put(decidetest.Tenant("user", nil), decidetest.Tenant("owner", nil), &v1.Template{
			Metadata: &v1.Metadata{Tenant: "owner", Name: "t"},
			Spec:     &v1.TemplateSpec{Executable: program},
			Status:   &v1.TemplateStatus{State: v1.Template_READY, ImageDigest: "pinned"},
		})
		for i, name := range strings.Fields(c.workers) {
			spec := &v1.WorkerSpec{Slots: uint32(10 - i), Sandbox: &v1.SandboxPlatform{}}
			if name != "any" {
				spec.TenantUids = strings.Split(name, ",")
			}
			w.Put(decidetest.Worker(name, spec))
		}
		actor := &v1.Actor{Metadata: &v1.Metadata{Tenant: "user"}, Spec: &v1.ActorSpec{Template: "owner/t"}}
		found := Find(w.State(), actor, false)
		got, _, _ := strings.Cut(found.Refusal, ", which")
		got = cmp.Or(found.Worker.GetMetadata().GetName(), got)
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
		if obstacle, _ := Blocker(w.State(), actor); strings.HasPrefix(obstacle, refusal) != (c.want == refusal) {
			t.Errorf("%+v: the obstacle is %q", c, obstacle)
		}
	}
}
