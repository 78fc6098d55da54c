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

// CheckSpec checks the spec of the named pool. The paths of its faults start with "spec.".
func CheckSpec(name string, spec *v1.PoolSpec, faults *apierr.Faults) {
	if text := spec.GetType(); text != "" && names.OfType(text) != name {
		faults.Add("spec.type", "is %s, so the pool's name must be %q", apierr.Quote(text), names.OfType(text))
	}
	checkText("spec.type", spec.GetType(), faults)
	checkText("spec.initialPhase", spec.GetInitialPhase(), faults)
	checkText("spec.releasePhase", spec.GetReleasePhase(), faults)
	checkLimit("spec.lifespan", spec.GetLifespan(), faults)
	checkLimit("spec.leaseTtl", spec.GetLeaseTtl(), faults)
	checkCounts(spec, faults)
	checkNeeds(name, spec.GetNeeds(), faults)
	checkReaper(spec.GetReaper(), faults)
	checkChores(spec, faults)
	if size := proto.Size(spec); size > maxSpecBytes {
		faults.Add("spec", "holds %d bytes; the limit is %d", size, maxSpecBytes)
	}
}

func checkText(path, text string, faults *apierr.Faults) {
	if len(text) > MaxText {
		faults.Add(path, "is %d bytes long; the limit is %d", len(text), MaxText)
	}
}

func checkRequiredText(path, text string, faults *apierr.Faults) {
	if text == "" {
		faults.Add(path, "is required")
	}
	checkText(path, text, faults)
}

func checkLimit(path string, limit *durationpb.Duration, faults *apierr.Faults) {
	rules.CheckDuration(path, limit, time.Millisecond, maxDuration, faults)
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

func checkCounts(spec *v1.PoolSpec, faults *apierr.Faults) {
	actors, limit := spec.GetActors(), uint32(maxDynamicItems)
	most := cmp.Or(spec.GetMaxCount(), actors.GetWarm())
	if actors != nil {
		limit = maxActors
		faults.Check("spec.actors.tag.name", kinds.Tag.CheckName(actors.GetTag().GetName()))
		if tenant := actors.GetTag().GetTenant(); tenant != "" {
			faults.Check("spec.actors.tag.tenant", names.Check(tenant))
		}
		if most == 0 || actors.GetWarm() > min(most, limit) {
			faults.Add("spec.actors.warm", "is %d; it must be at most maxCount and %d, and one of the two must be given", actors.GetWarm(), limit)
		}
		if initialPhase(spec) != v1.PhaseDirty {
			faults.Add("spec.initialPhase", "must be empty, since an item has no actor at first")
		}
	}
	if most > 0 && condemned(initialPhase(spec)) {
		faults.Add("spec.initialPhase", "is %q, so each new item would be removed at once", spec.GetInitialPhase())
	}
	if spec.GetMaxCount() > limit {
		faults.Add("spec.maxCount", "is %d; the limit is %d", spec.GetMaxCount(), limit)
	}
	if spec.GetMinCount() > most {
		faults.Add("spec.minCount", "is %d, which is more than the maximum, %d", spec.GetMinCount(), most)
	}
}

func checkNeeds(name string, needs map[string]uint32, faults *apierr.Faults) {
	total := 0
	for _, needed := range slices.Sorted(maps.Keys(needs)) {
		path := codec.KeyPath("spec.needs", needed)
		if checkRequiredText(path, needed, faults); names.OfType(needed) == name {
			faults.Add(path, "is the pool's own type")
		}
		total += int(needs[needed])
	}
	if total > maxNeeds {
		faults.Add("spec.needs", "comes to %d items; the limit is %d", total, maxNeeds)
	}
}

func checkReaper(reaper *v1.Reaper, faults *apierr.Faults) {
	checkLimit("spec.reaper.expire", reaper.GetExpire(), faults)
	checkText("spec.reaper.dest", reaper.GetDest(), faults)
	if count := len(reaper.GetPhases()); count > maxReaperPhases {
		faults.Add("spec.reaper.phases", "has %d items; the limit is %d", count, maxReaperPhases)
	}
	for i, phase := range reaper.GetPhases() {
		checkRequiredText(codec.IndexPath("spec.reaper.phases", i), phase, faults)
	}
}

func checkChores(spec *v1.PoolSpec, faults *apierr.Faults) {
	switch {
	case spec.GetJanitor() != nil && spec.GetBuilder() != nil:
		faults.Add("spec.janitor", "cannot be given together with builder, since each takes the dirty items")
	case spec.GetActors() != nil && (spec.GetJanitor() != nil || spec.GetBuilder() != nil || spec.GetCleaner() != nil):
		faults.Add("spec.actors", "cannot be given together with janitor, builder or cleaner")
	case spec.GetJanitor() != nil && spec.GetJanitor().GetExecutable() == nil:
		faults.Add("spec.janitor.executable", "is required")
	}
	checkChore("spec.janitor", spec.GetJanitor(), faults)
	checkChore("spec.builder", spec.GetBuilder(), faults)
	checkChore("spec.cleaner", spec.GetCleaner(), faults)
}

func checkChore(path string, chore *v1.ChoreSpec, faults *apierr.Faults) {
	if program := chore.GetExecutable(); program != nil {
		rules.CheckRecipe(path+".executable", program, faults)
		for i, variable := range program.GetEnv() {
			if strings.HasPrefix(variable.GetName(), "ITEM_") {
				faults.Add(codec.IndexPath(path+".executable.env", i)+".name", "%s is reserved, as are all of ITEM_*", apierr.Quote(variable.GetName()))
			}
		}
		if program.GetTerminal() != nil {
			faults.Add(path+".executable.terminal", "must be absent, since Roost reads a chore's output")
		}
	}
	if chore.GetConcurrency() > maxConcurrency {
		faults.Add(path+".concurrency", "is %d; the limit is %d", chore.GetConcurrency(), maxConcurrency)
	}
	checkLimit(path+".timeout", chore.GetTimeout(), faults)
	checkLimit(path+".backoff.initial", chore.GetBackoff().GetInitial(), faults)
	rules.CheckDuration(path+".backoff.max", chore.GetBackoff().GetMax(), max(time.Millisecond, chore.GetBackoff().GetInitial().AsDuration()), maxDuration, faults)
}
