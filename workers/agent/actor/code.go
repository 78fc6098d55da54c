package actor

import (
	"context"
	"slices"

	"github.com/roost/roost/proto/bundle"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/workers/runtime/launch"
)

// fetchCode adds a template's bundle, if it has one, to a program's paths. The bundle stays in the cache until the caller calls release.
func (m *Manager) fetchCode(ctx context.Context, code *v1.Snapshot, paths []launch.Path) (_ []launch.Path, release func(), _ error) {
	if code == nil {
		return paths, func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, m.config.Timeouts.Snapshot)
	defer cancel()
	download := func(into string) error { return m.config.Server.Restore(ctx, code, into) }
	dir, release, err := m.config.BundleCache.Take(ctx, code.GetSpec(), download)
	if err != nil {
		// The code is never DATA_LOSS, which would have the caller revert an actor whose data is sound.
		shown := programError("did not start: %v", m.snapshotError("fetching its code "+code.GetSpec().GetCodeDigest(), err))
		return nil, nil, markFetchTimeout(shown, err)
	}
	path := launch.Path{Variable: bundle.Variable, Host: dir, Inside: sandboxes.CodeDir, ReadOnly: true, Shared: true}
	return append(slices.Clip(paths), path), release, nil
}

// pinCode is fetchCode for the runner's own program. The bundle stays until the runner's next start, or its end.
func (r *runner) pinCode(ctx context.Context, code *v1.Snapshot, paths []launch.Path) ([]launch.Path, error) {
	paths, release, err := r.manager.fetchCode(ctx, code, paths)
	if err != nil {
		return nil, err
	}
	r.releaseCode()
	r.unpinBundle = release
	return paths, nil
}

func (r *runner) releaseCode() {
	if r.unpinBundle != nil {
		r.unpinBundle()
	}
	r.unpinBundle = nil
}
