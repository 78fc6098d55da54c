package pool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// Bounds on what callers send.
const (
	// MaxText is for a type, a phase, an owner and a request id, in bytes.
	MaxText = 1024
	// maxUserDataBytes is for all keys and values of one item.
	maxUserDataBytes = 256 << 10
	// maxNamed is how many items one command may acquire by name.
	maxNamed = 500

	maxDynamicItems = 100_000
	maxActors       = 1000
	maxNeeds        = 32
	maxReaperPhases = 32
	maxConcurrency  = 1000
	maxSpecBytes    = 64 << 10
	maxDuration     = 10 * 365 * 24 * time.Hour
)

// CheckSpec checks the spec of the named pool. The paths of its violations start with "spec.".
func CheckSpec(name string, spec *v1.PoolSpec, violations *apierr.Faults) {
	if text := spec.GetType(); text != "" && names.OfType(text) != name {
		violations.Add("spec.type", "is %s, so the pool's name must be %q", apierr.Quote(text), names.OfType(text))
	}
	checkText("spec.type", spec.GetType(), violations)
	checkText("spec.initialPhase", spec.GetInitialPhase(), violations)
	checkText("spec.releasePhase", spec.GetReleasePhase(), violations)
	checkLimit("spec.lifespan", spec.GetLifespan(), violations)
	checkLimit("spec.leaseTtl", spec.GetLeaseTtl(), violations)
	checkCounts(spec, violations)
	checkNeeds(name, spec.GetNeeds(), violations)
	checkReaper(spec.GetReaper(), violations)
	checkChores(spec, violations)
	if size := proto.Size(spec); size > maxSpecBytes {
		violations.Add("spec", "holds %d bytes; the limit is %d", size, maxSpecBytes)
	}
}

func checkText(path, text string, violations *apierr.Faults) {
	if len(text) > MaxText {
		violations.Add(path, "is %d bytes long; the limit is %d", len(text), MaxText)
	}
}

func checkRequiredText(path, text string, violations *apierr.Faults) {
	if text == "" {
		violations.Add(path, "is required")
	}
	checkText(path, text, violations)
}

func checkLimit(path string, limit *durationpb.Duration, violations *apierr.Faults) {
	rules.CheckDuration(path, limit, time.Millisecond, maxDuration, violations)
}

// CheckUserData reports why an item cannot have that user data.
func CheckUserData(data map[string]string) error {
	if size := userDataBytes(data); size > maxUserDataBytes {
		return fmt.Errorf("comes to %d bytes; the limit is %d", size, maxUserDataBytes)
	}
	return nil
}

func userDataBytes(data map[string]string) (size int) {
	for key, value := range data {
		size += len(key) + len(value)
	}
	return size
}

func checkCounts(spec *v1.PoolSpec, violations *apierr.Faults) {
	actors, limit := spec.GetActors(), uint32(maxDynamicItems)
	most := cmp.Or(spec.GetMaxCount(), actors.GetWarm())
	if actors != nil {
		limit = maxActors
		violations.Check("spec.actors.tag.name", kinds.Tag.CheckName(actors.GetTag().GetName()))
		if tenant := actors.GetTag().GetTenant(); tenant != "" {
			violations.Check("spec.actors.tag.tenant", names.Check(tenant))
		}
		if most == 0 || actors.GetWarm() > min(most, limit) {
			violations.Add("spec.actors.warm", "is %d; it must be at most maxCount and %d, and one of the two must be given",
				actors.GetWarm(), limit)
		}
		if initialPhase(spec) != v1.PhaseDirty {
			violations.Add("spec.initialPhase", "must be empty, since an item has no actor at first")
		}
	}
	if most > 0 && beingRemoved(initialPhase(spec)) {
		violations.Add("spec.initialPhase", "is %q, so each new item would be removed at once", spec.GetInitialPhase())
	}
	if spec.GetMaxCount() > limit {
		violations.Add("spec.maxCount", "is %d; the limit is %d", spec.GetMaxCount(), limit)
	}
	if spec.GetMinCount() > most {
		violations.Add("spec.minCount", "is %d, which is more than the maximum, %d", spec.GetMinCount(), most)
	}
}

func checkNeeds(name string, needs map[string]uint32, violations *apierr.Faults) {
	total := 0
	for _, needed := range slices.Sorted(maps.Keys(needs)) {
		path := codec.KeyPath("spec.needs", needed)
		checkRequiredText(path, needed, violations)
		if names.OfType(needed) == name {
			violations.Add(path, "is the pool's own type")
		}
		total += int(needs[needed])
	}
	if total > maxNeeds {
		violations.Add("spec.needs", "comes to %d items; the limit is %d", total, maxNeeds)
	}
}

func checkReaper(reaper *v1.Reaper, violations *apierr.Faults) {
	checkLimit("spec.reaper.expire", reaper.GetExpire(), violations)
	checkText("spec.reaper.dest", reaper.GetDest(), violations)
	if count := len(reaper.GetPhases()); count > maxReaperPhases {
		violations.Add("spec.reaper.phases", "has %d items; the limit is %d", count, maxReaperPhases)
	}
	for i, phase := range reaper.GetPhases() {
		checkRequiredText(codec.IndexPath("spec.reaper.phases", i), phase, violations)
	}
}

func checkChores(spec *v1.PoolSpec, violations *apierr.Faults) {
	switch {
	case spec.GetJanitor() != nil && spec.GetBuilder() != nil:
		violations.Add("spec.janitor", "cannot be given together with builder, since each takes the dirty items")
	case spec.GetActors() != nil && (spec.GetJanitor() != nil || spec.GetBuilder() != nil || spec.GetCleaner() != nil):
		violations.Add("spec.actors", "cannot be given together with janitor, builder or cleaner")
	case spec.GetJanitor() != nil && spec.GetJanitor().GetExecutable() == nil:
		violations.Add("spec.janitor.executable", "is required")
	}
	checkChore("spec.janitor", spec.GetJanitor(), violations)
	checkChore("spec.builder", spec.GetBuilder(), violations)
	checkChore("spec.cleaner", spec.GetCleaner(), violations)
}

func checkChore(path string, chore *v1.ChoreSpec, violations *apierr.Faults) {
	if program := chore.GetExecutable(); program != nil {
		rules.CheckRecipe(path+".executable", program, violations)
		for i, variable := range program.GetEnv() {
			if strings.HasPrefix(variable.GetName(), "ITEM_") {
				violations.Add(codec.IndexPath(path+".executable.env", i)+".name", "%s is reserved, as are all of ITEM_*",
					apierr.Quote(variable.GetName()))
			}
		}
		if program.GetTerminal() != nil {
			violations.Add(path+".executable.terminal", "must be absent, since Roost reads a chore's output")
		}
	}
	if chore.GetConcurrency() > maxConcurrency {
		violations.Add(path+".concurrency", "is %d; the limit is %d", chore.GetConcurrency(), maxConcurrency)
	}
	checkLimit(path+".timeout", chore.GetTimeout(), violations)
	checkLimit(path+".backoff.initial", chore.GetBackoff().GetInitial(), violations)
	rules.CheckDuration(
		path+".backoff.max", chore.GetBackoff().GetMax(),
		max(time.Millisecond, chore.GetBackoff().GetInitial().AsDuration()), maxDuration, violations,
	)
}
