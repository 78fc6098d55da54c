package tenant

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func meter(s subject, _ *v1.MeterTenantRequest) (decision.Outcome, error) {
	usage := s.state.TenantUsage(s.Ref.Name)
	if proto.Equal(usage, cmp.Or(s.status.GetUsage(), &v1.TenantUsage{})) {
		return decision.Outcome{}, nil
	}
	return s.Record(&v1.TenantUsageCounted{Usage: usage}), nil
}
