package rules

import (
	"cmp"
	"iter"
	"slices"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The bytes of a tenant's snapshots are limited by its quota and by its storage units. Older automatic snapshots
// give way to both: a check counts them as free room, and the decision that records a new snapshot expires them.

// maxExpendable bounds the snapshots that one decision looks at, and so those that it expires.
const maxExpendable = 256

// StorageReads is the state that these rules need.
type StorageReads interface {
	Tenant(name string) *v1.Tenant
	SnapshotBytes(tenant string) int
	GuestSnapshotBytes(host string) int
	Actor(tenant, name string) *v1.Actor
	ActorsWithOlderSnapshots(tenant string) iter.Seq[*v1.Actor]
	Snapshot(tenant, name string) *v1.Snapshot
	SnapshotUsers(ref kinds.Ref) int
}

// RoomForSnapshots returns RESOURCE_EXHAUSTED unless more bytes fit into the tenant's quota and into its storage units, or
// its host's.
func RoomForSnapshots(state StorageReads, tenant *v1.Tenant, more int) error {
	excess := excessBytes(state, tenant, more)
	if excess <= 0 {
		return nil
	}
	for candidate := range expendables(state, tenant.GetMetadata().GetName(), nil) {
		excess -= candidate.bytes
		if excess <= 0 {
			return nil
		}
	}
	owner, limit, used := units(state, tenant)
	err := snapshotQuota.Check(tenant, more, state.SnapshotBytes)
	if err == nil && limit > 0 {
		err = apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"the storage units of %s have no room for more snapshots: the limit is %d bytes and the use is %d; "+
				"%s, or have the admin add units",
			kinds.RefOf(owner), limit, used, snapshotQuota.advice)
	}
	return err
}

// diskShare is how many times the free space a tenant's snapshots may take. That makes eight ninths of the two together.
const diskShare = 8

// WithinDiskShare keeps one tenant from filling the server's disk. It binds only a tenant that has the default quota, which
// may be larger than the disk.
func WithinDiskShare(state StorageReads, name string, shortOfRoom func(wantedBytes uint64) (leftBytes uint64, short bool)) error {
	used := uint64(state.SnapshotBytes(name))
	left, short := shortOfRoom(used / diskShare)
	if !short {
		return nil
	}
	tenant := state.Tenant(name)
	if tenant.GetSpec().GetTrusted() || snapshotQuota.IsSet(tenant) {
		return nil
	}
	return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
		"%s is over its share of the server's disk: its snapshots take %d bytes, "+
			"and the limit is %d times the %d that are left; %s, or have the admin make room or set its quota snapshotBytes",
		kinds.RefOf(tenant), used, diskShare, left, snapshotQuota.advice)
}

// excessBytes is how far so many more bytes would take a tenant past the nearer of its two limits.
func excessBytes(state StorageReads, tenant *v1.Tenant, more int) (excess int) {
	if limit := snapshotQuota.limit(tenant); limit > 0 {
		excess = state.SnapshotBytes(tenant.GetMetadata().GetName()) + more - limit
	}
	if _, limit, used := units(state, tenant); limit > 0 {
		excess = max(excess, used+more-limit)
	}
	return excess
}

// units returns the tenant whose storage units are used, which is this one or its host, with their limit and use in bytes. A
// limit of 0 means none.
func units(state StorageReads, tenant *v1.Tenant) (owner *v1.Tenant, limit, used int) {
	owner = tenant
	if host := tenant.GetStatus().GetApplied().GetHost(); host != "" {
		owner = state.Tenant(host)
	}
	limit = int(owner.GetStatus().GetApplied().GetSnapshotBytes())
	if name := owner.GetMetadata().GetName(); limit > 0 {
		used = state.SnapshotBytes(name) + state.GuestSnapshotBytes(name)
	}
	return owner, limit, used
}

// expendable is an automatic snapshot that nothing but its actor refers to, and that the actor would not wake from.
type expendable struct {
	actor, snapshot kinds.Ref
	bytes           int
}

// expendables yields the tenant's expendable snapshots, those of the oldest actors first. If saved is not nil, it is an
// actor that is getting a new latest snapshot, and its own come before all others.
func expendables(state StorageReads, tenant string, saved *v1.Actor) iter.Seq[expendable] {
	return func(yield func(expendable) bool) {
		seen := 0
		offer := func(actor *v1.Actor, names []string) (more bool) {
			for _, name := range names {
				seen++
				if seen > maxExpendable {
					return false
				}
				ref := kinds.Snapshot.Ref(tenant, name)
				if actor.GetStatus().GetState() == v1.Actor_DELETING || state.SnapshotUsers(ref) != 1 {
					continue
				}
				if !yield(expendable{kinds.RefOf(actor), ref, sizeOf(state.Snapshot(tenant, name).GetSpec())}) {
					return false
				}
			}
			return true
		}
		if !offer(saved, saved.GetStatus().AutomaticSnapshots()) {
			return
		}
		for actor := range state.ActorsWithOlderSnapshots(tenant) {
			if actor.GetMetadata().GetName() != saved.GetMetadata().GetName() &&
				!offer(actor, actor.GetStatus().OlderAutomaticSnapshots()) {
				return
			}
		}
	}
}

func sizeOf(snapshot *v1.SnapshotSpec) int { return int(snapshot.GetContent().GetSizeBytes()) }

// ExpireOverQuota completes an outcome that records a snapshot. It expires as many automatic ones as it takes to leave the tenant room.
func ExpireOverQuota(state StorageReads, tenant string, outcome decision.Outcome) decision.Outcome {
	if !slices.ContainsFunc(outcome.Facts, createsSnapshot) {
		return outcome
	}
	var (
		added int
		saved *v1.Actor
		// spared are the snapshots that the outcome has a use for, or expires itself.
		spared []string
	)
	for _, fact := range outcome.Facts {
		switch e := fact.Event.(type) {
		case *v1.SnapshotCreated:
			added += sizeOf(e.GetSpec())
		case *v1.SnapshotExpired:
			added -= sizeOf(state.Snapshot(tenant, fact.Ref.Name).GetSpec())
			spared = append(spared, fact.Ref.Name)
		case *v1.ActorSnapshotPinned:
			spared = append(spared, e.GetPinned().GetName())
		case *v1.ActorSuspended, *v1.ActorSnapshotTaken:
			saved = cmp.Or(saved, state.Actor(tenant, fact.Ref.Name))
		case interface{ GetSnapshot() string }:
			spared = append(spared, e.GetSnapshot())
		}
	}
	// A wake needs room for one byte more.
	excess := excessBytes(state, state.Tenant(tenant), added+1)
	if excess <= 0 {
		return outcome
	}
	for candidate := range expendables(state, tenant, saved) {
		if slices.Contains(spared, candidate.snapshot.Name) {
			continue
		}
		outcome = outcome.And(candidate.actor, &v1.ActorSnapshotRemoved{Snapshot: candidate.snapshot.Name})
		outcome = outcome.And(candidate.snapshot, &v1.SnapshotExpired{})
		excess -= candidate.bytes
		if excess <= 0 {
			break
		}
	}
	return outcome
}

func createsSnapshot(fact decision.Fact) bool {
	_, creates := fact.Event.(*v1.SnapshotCreated)
	return creates
}
