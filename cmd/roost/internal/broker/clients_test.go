package broker

import (
	"slices"
	"testing"
)

func TestTheTenantWithTheMostUnsentBytesLosesConnections(t *testing.T) {
	behind := func(tenant string, mebibytes ...int64) (all []*client) {
		for _, size := range mebibytes {
			all = append(all, &client{tokenUID: tenant, tenant: tenant, unsent: size << 20})
		}
		return all
	}
	for name, c := range map[string]struct {
		behind []*client
		want   []int64
	}{
		"within the bounds":       {slices.Concat(behind("a", 20, 20), behind("b", 24)), nil},
		"one over its own bound":  {slices.Concat(behind("a", 33, 1), behind("", 60)), []int64{33}},
		"many that each are less": {slices.Concat(behind("a", 8, 9, 10, 11, 12, 13), behind("b", 20)), []int64{13, 12}},
	} {
		var got []int64
		for _, dropped := range toDrop(c.behind) {
			got = append(got, dropped.unsent>>20)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: dropped %v, want %v", name, got, c.want)
		}
	}
}
