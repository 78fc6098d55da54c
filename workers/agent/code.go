package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/roost/roost/proto/bundle"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/workers/runtime/launch"
)

// takeCode adds a template's bundle, if it has one, to a program's paths. The tender holds it until its next start, or its end.
func (t *tender) takeCode(ctx context.Context, code *v1.Snapshot, paths []launch.Path) ([]launch.Path, error) {
	paths, release, err := t.agent.fetchCode(ctx, code, paths)
	if err != nil {
		return nil, err
	}
	t.releaseCode()
	t.code = release
	return paths, nil
}

// fetchCode is takeCode for a caller that releases the bundle itself.
func (a *Agent) fetchCode(ctx context.Context, code *v1.Snapshot, paths []launch.Path) (_ []launch.Path, release func(), _ error) {
	if code == nil {
		return paths, func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.config.Timeouts.Snapshot)
	defer cancel()
	dir, release, err := a.config.Shelf.Take(ctx, code.GetSpec(), func(into string) error { return a.config.Server.Restore(ctx, code, into) })
	if err != nil {
		// Never DATA_LOSS, which would have the caller revert an actor whose data is sound.
		fault := programFault("did not start: %v", a.snapshotFault(fmt.Sprint("fetching its code ", code.GetSpec().GetCodeDigest()), err))
		return nil, nil, markFetchTimeout(fault, err)
	}
	return append(slices.Clip(paths), launch.Path{Variable: bundle.Variable, Host: dir, Inside: sandboxes.CodeDir, ReadOnly: true, Shared: true}), release, nil
}

func (t *tender) releaseCode() {
	if t.code != nil {
		t.code()
	}
	t.code = nil
}
