package template

import (
	"strings"
	"time"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const maxCalls = 64

// checkUpkeep checks what a template says of its actors' calls and snapshots.
func checkUpkeep(spec *v1.TemplateSpec, faults *apierr.Faults) {
	if spec.UnsavedAgeLimit() != 0 {
		rules.CheckDuration("spec.maxUnsavedAge", spec.GetMaxUnsavedAge(), time.Second, maxIdle, faults)
	}
	if len(spec.GetCalls()) > maxCalls {
		faults.Add("spec.calls", "has %d entries; the limit is %d", len(spec.GetCalls()), maxCalls)
		return
	}
	for i, pattern := range spec.GetCalls() {
		name := pattern
		if stem, open := strings.CutSuffix(pattern, "*"); open {
			name = stem + "a"
		}
		if names.Check(name) != nil {
			faults.Add(codec.IndexPath("spec.calls", i), `%s is not the name of an actor in the caller's own tenant, or the beginning of one and "*"`, apierr.Quote(pattern))
		}
	}
}
