package placement

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// fleet has workers that are named for their CPU features, and one snapshot.
type fleet struct {
	Reads
	workers []*v1.Worker
	spec    *v1.TemplateSpec
	needs   *v1.SandboxPlatform
}

func (f fleet) TemplateOf(*v1.Actor) *v1.Template            { return &v1.Template{Spec: f.spec} }
func (f fleet) TemplateOfSnapshot(*v1.Snapshot) *v1.Template { return f.TemplateOf(nil) }
func (f fleet) ActiveWorkers() []*v1.Worker                  { return f.workers }
func (f fleet) UsedSlots(string) int                         { return 0 }
func (f fleet) Reserved(string) *v1.Resources                { return nil }

func (f fleet) Snapshot(string, string) *v1.Snapshot {
	return &v1.Snapshot{Spec: &v1.SnapshotSpec{Content: &v1.SnapshotContent{Needs: f.needs}}}
}

func (f fleet) Worker(name string) *v1.Worker {
	return f.workers[slices.IndexFunc(f.workers, func(worker *v1.Worker) bool { return worker.GetMetadata().GetName() == name })]
}

func TestMemoryNeedsItsCPUFeatures(t *testing.T) {
	for _, c := range []struct {
		workers    string
		onMismatch v1.SnapshotPolicy_OnMismatch
		forced     bool
		want       string
	}{
		{"none sse avx,avx2,sse", v1.SnapshotPolicy_FAIL, false, "avx,avx2,sse"},
		{"none sse avx,sse", v1.SnapshotPolicy_COLD_BOOT, true, "avx,sse"},
		{"none sse", v1.SnapshotPolicy_FAIL, false, "its saved memory needs the CPU features avx,"},
		{"none sse", v1.SnapshotPolicy_FAIL, true, "sse"},
		{"none sse", v1.SnapshotPolicy_COLD_BOOT, false, "sse"},
		{"none", v1.SnapshotPolicy_COLD_BOOT, true, NoSandbox},
	} {
		f := fleet{needs: &v1.SandboxPlatform{RunscBuild: "b", CpuFeatures: "avx,sse"}, spec: &v1.TemplateSpec{
			Executable: &v1.ExecutableSpec{ExecutionType: v1.ExecutableSpec_SANDBOX},
			Snapshots:  &v1.SnapshotPolicy{OnMismatch: c.onMismatch},
		}}
		for name := range strings.FieldsSeq(c.workers) {
			spec := &v1.WorkerSpec{Slots: 1}
			if name != "none" {
				spec.Sandbox = &v1.SandboxPlatform{RunscBuild: "b", CpuFeatures: name}
			}
			f.workers = append(f.workers, &v1.Worker{Metadata: &v1.Metadata{Name: name}, Spec: spec})
		}
		result := Find(f, &v1.Actor{Status: &v1.ActorStatus{LatestSnapshot: "s", LastWorker: "sse"}}, c.forced)
		if got := cmp.Or(result.Worker.GetMetadata().GetName(), result.Refusal); !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func (fleet) Tenant(string) *v1.Tenant {
	return &v1.Tenant{Status: &v1.TenantStatus{State: v1.Tenant_READY}}
}
func (fleet) AwakeActors(string) int        { return 0 }
func (fleet) SnapshotBytes(string) int      { return 0 }
func (fleet) GuestSnapshotBytes(string) int { return 0 }
