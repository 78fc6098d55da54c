package boskossync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/boskos/boskosfile"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const (
	// namesPerCommand keeps one command's events within a decision's bounds.
	namesPerCommand = 400
	// maxSteps bounds how often one command is sent for as long as it asks for more.
	maxSteps = 10_000
	// poolsAtOnce lets the commands of many pools share commits.
	poolsAtOnce = 32
)

func (s *Syncer) configuredPools() (pools []*v1.Pool, err error) {
	err = s.Store.Read(func(state views.State) { pools = state.PoolsOf(s.Tenant) })
	return slices.DeleteFunc(pools, func(pool *v1.Pool) bool { return !pool.GetStatus().GetConfigured() }), err
}

// checkClashes refuses a config that would take from a pool that was made by hand.
func (s *Syncer) checkClashes(config *boskosfile.Config) error {
	var clashes []error
	listed := poolNames(config)
	err := s.Store.Read(func(state views.State) {
		for _, pool := range state.PoolsOf(s.Tenant) {
			ref := kinds.RefOf(pool)
			if pool.GetStatus().GetConfigured() {
				continue
			}
			hasItems := listed[ref.Name] && state.PoolSize(ref) > 0 && pool.GetStatus().GetState() == v1.Pool_ACTIVE
			if hasItems || listed[ref.Name] && pool.GetSpec().GetActors() != nil {
				clashes = append(clashes, fmt.Errorf("%s: the type %s is %s, which was made by hand; delete that first",
					s.ConfigFile, apierr.Quote(pool.ItemType()), ref))
			}
			for _, item := range state.ItemsNamed(ref, views.StaticItems) {
				if config.ByName[item.Name] != nil && !listed[ref.Name] && len(clashes) < apierr.MaxFaults {
					clashes = append(clashes, fmt.Errorf("%s: the name %q is taken by an item of %s, which was made by hand",
						s.ConfigFile, item.Name, ref))
				}
			}
		}
	})
	return errors.Join(append(clashes, err)...)
}

func poolNames(config *boskosfile.Config) map[string]bool {
	found := map[string]bool{}
	for _, t := range config.Types {
		found[t.Pool] = true
	}
	return found
}

// apply returns once each pool has its names and its min-count.
func (s *Syncer) apply(ctx context.Context, config *boskosfile.Config) error {
	if err := s.syncNames(ctx, config); err != nil {
		return err
	}
	pools, err := s.configuredPools()
	if err != nil {
		return err
	}
	listed := poolNames(config)
	return inParallel(pools, func(pool *v1.Pool) error {
		name := pool.GetMetadata().GetName()
		if !listed[name] {
			if err := s.sendUntilDone(ctx, name, subjects.Sync, &v1.SyncPoolRequest{Name: name}); err != nil {
				return err
			}
		}
		return unlessGone(s.sendUntilDone(ctx, name, subjects.Reconcile, &v1.ReconcilePoolRequest{Name: name}))
	})
}

// syncNames gives each type's pool its spec and exactly its listed names.
func (s *Syncer) syncNames(ctx context.Context, config *boskosfile.Config) error {
	return inParallel(config.Types, func(t *boskosfile.Type) error {
		missing, unlisted, err := s.differences(config, t)
		for first := true; err == nil && (first || len(missing)+len(unlisted) > 0); first = false {
			// Unlisted names go first: a pool that turns dynamic should count them before it grows.
			request := &v1.SyncPoolRequest{Name: t.Pool, Spec: t.Spec, ImportDigest: s.digest}
			request.Unlisted, unlisted = split(unlisted, namesPerCommand)
			request.Listed, missing = split(missing, namesPerCommand-len(request.GetUnlisted()))
			err = s.sendUntilDone(ctx, t.Pool, subjects.Sync, request)
		}
		return err
	})
}

// differences compares a type's names with its pool's items. A name whose item is due to leave counts as missing.
func (s *Syncer) differences(
	config *boskosfile.Config, t *boskosfile.Type,
) (missing []*v1.SyncPoolRequest_Listed, unlisted []string, err error) {
	present := map[string]bool{}
	err = s.Store.Read(func(state views.State) {
		ref := kinds.Pool.Ref(s.Tenant, t.Pool)
		for _, item := range state.ItemsNamed(ref, views.StaticItems) {
			present[item.Name] = true
			if config.ByName[item.Name] == nil {
				unlisted = append(unlisted, item.Name)
			}
		}
		for _, item := range state.ItemsNamed(ref, views.LeavingItems) {
			delete(present, item.Name)
		}
	})
	for _, listed := range t.Listed {
		if !present[listed.GetName()] {
			missing = append(missing, listed)
		}
	}
	return missing, unlisted, err
}

// sendUntilDone sends a command until its reply asks for no more.
func (s *Syncer) sendUntilDone(ctx context.Context, pool string, verb subjects.Verb, request proto.Message) error {
	for range maxSteps {
		reply := &v1.PoolReply{}
		if err := s.Sender.Call(ctx, kinds.Pool.Ref(s.Tenant, pool), verb, request, reply); err != nil || !reply.GetMore() {
			return err
		}
	}
	return fmt.Errorf("pool %q has not converged after %d steps of %s", pool, maxSteps, verb)
}

func inParallel[T any](all []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(poolsAtOnce)
	for _, each := range all {
		group.Go(func() error { return do(each) })
	}
	return group.Wait()
}

func split[T any](all []T, count int) (head, rest []T) {
	count = min(count, len(all))
	return all[:count], all[count:]
}

func unlessGone(err error) error {
	if apierr.Code(err) == v1.Error_NOT_FOUND {
		return nil
	}
	return err
}
