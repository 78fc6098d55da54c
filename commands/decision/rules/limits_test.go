package rules

import (
	"fmt"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestLimitsAreCompleted(t *testing.T) {
	memory := func(text string) *v1.Limits { return &v1.Limits{Memory: text} }
	for _, c := range []struct {
		name           string
		spec           *v1.TenantSpec
		asked, earlier *v1.Limits
		largest        v1.Amounts
		want           string
	}{
		{name: "untrusted", want: "2,2Gi,10Gi,0"},
		{name: "trusted", spec: &v1.TenantSpec{Trusted: true}, want: ",,,0"},
		{name: "trusted with a maximum", spec: &v1.TenantSpec{Trusted: true, MaxLimits: memory("8Gi")}, want: ",8Gi,,0"},
		{name: "its own", asked: memory("3G"), want: "2,3G,10Gi,0"},
		{name: "a small worker", largest: v1.Amounts{MilliCPU: 500, MemoryBytes: 1 << 28}, want: "250m,128Mi,10Gi,0"},
		{name: "half of it would be too little", largest: v1.Amounts{MemoryBytes: 100 << 20}, want: "2,64Mi,10Gi,0"},
		{name: "the admin's default never shrinks",
			spec: &v1.TenantSpec{DefaultLimits: memory("4Gi")}, largest: v1.Amounts{MemoryBytes: 1 << 28}, want: "2,4Gi,10Gi,0"},
		{name: "a small total", spec: &v1.TenantSpec{Quotas: &v1.Quotas{Disk: "1Gi"}}, want: "2,2Gi,1Gi,0"},
		{name: "few processes", spec: &v1.TenantSpec{MaxLimits: &v1.Limits{Processes: 50}}, want: "2,2Gi,10Gi,50"},
		{name: "saved without limits", earlier: &v1.Limits{}, want: ",,,0"},
		{name: "and a maximum", spec: &v1.TenantSpec{MaxLimits: memory("8Gi")}, earlier: &v1.Limits{}, want: ",8Gi,,0"},
		{name: "saved with others", earlier: &v1.Limits{Cpu: "1", Memory: "4Gi", Disk: "1Gi"}, want: "2,4Gi,10Gi,0"},
	} {
		got := LimitsFor(&v1.Tenant{Spec: c.spec}, c.asked, c.largest)
		if c.earlier != nil {
			got = LimitsAfter(&v1.Tenant{Spec: c.spec}, c.asked, c.earlier, c.largest)
		}
		if text := fmt.Sprint(got.GetCpu(), ",", got.GetMemory(), ",", got.GetDisk(), ",", got.GetProcesses()); text != c.want {
			t.Errorf("%s: got %s, want %s", c.name, text, c.want)
		}
	}
}

func TestOnlyAnUntrustedTenantHasDefaultQuotas(t *testing.T) {
	many := func(string) int { return 1 << 41 }
	quotas := []Quota{
		ActorQuota, ExecutableQuota, ItemQuota, LogQuota, snapshotQuota, BundleQuota, SnapshotCountQuota, SessionQuota,
		operationQuota,
	}
	for _, quota := range ObjectQuotas {
		quotas = append(quotas, quota)
	}
	for _, quota := range quotas {
		if quota.Check(&v1.Tenant{}, 1, many) == nil || quota.Check(&v1.Tenant{Spec: &v1.TenantSpec{Trusted: true}}, 1, many) != nil {
			t.Error(quota.field)
		}
	}
}
