package host

import (
	"context"
	"fmt"

	"github.com/roost/roost/proto/bundle"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sandboxes"
	"github.com/roost/roost/workers/internal/launch"
)

// takeCode adds a template's bundle, if it has one, to a program's paths. The tender holds it until its next start, or its end.
func (t *tender) takeCode(ctx context.Context, code *v1.Snapshot, paths []launch.Path) ([]launch.Path, error) {
	if code == nil {
		t.releaseCode()
		return paths, nil
	}
	config := t.agent.config
	ctx, cancel := context.WithTimeout(ctx, config.Timeouts.Snapshot)
	defer cancel()
	dir, release, err := config.Shelf.Take(ctx, code.GetSpec(), func(into string) error { return config.Server.Restore(ctx, code, into) })
	if err != nil {
		// Never DATA_LOSS, which would have the caller revert an actor whose data is sound.
		return nil, programFault("did not start: %v", t.snapshotFault(fmt.Sprint("fetching its code ", code.GetSpec().GetCodeDigest()), err))
	}
	t.releaseCode()
	t.code = release
	return append(paths, launch.Path{Variable: bundle.Variable, Host: dir, Inside: sandboxes.CodeDir, ReadOnly: true, Shared: true}), nil
}

func (t *tender) releaseCode() {
	if t.code != nil {
		t.code()
	}
	t.code = nil
}

// takesMemory reports whether a start goes on from the memory that a snapshot may hold. Another template's is of no use.
func (s starter) takesMemory(snapshot *v1.Snapshot) bool {
	return !s.actor.GetStatus().GetStartOptions().GetColdBoot() && snapshot.GetSpec().GetTemplateUid() == s.template.GetMetadata().GetUid()
}

// dropsMemory reports whether a suspend is for a restart, so that the program should rather be told to stop. An
// upgrade keeps the memory, for a revert.
func dropsMemory(actor *v1.Actor) bool {
	return actor.GetStatus().GetRestarting() && !actor.GetStatus().UpgradePending()
}
