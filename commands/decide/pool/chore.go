package pool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// A chore is a job that Roost does on an item: cleaning, building, cloning an actor or removing. Roost leases
// the item to itself for that time.

// choreOwner is the owner of those leases.
const choreOwner = "roost"

const (
	defaultConcurrency  = 8
	defaultChoreTimeout = time.Hour
	actorChoreTimeout   = 5 * time.Minute
	firstBackoff        = 10 * time.Second
	lastBackoff         = 10 * time.Minute
	// maxVariableBytes leaves room for a name in Linux's limit on one variable.
	maxVariableBytes = 127 << 10
)

func removalIsChore(pool *v1.Pool) bool {
	return pool.GetSpec().GetActors() != nil || pool.GetSpec().GetCleaner().GetExecutable() != nil
}

// settingsOf returns the pool's settings for a job. For a pool of actors it is nil, which means the defaults.
func settingsOf(spec *v1.PoolSpec, job v1.Chore_Job) *v1.ChoreSpec {
	if job == v1.Chore_REMOVE {
		return spec.GetCleaner()
	}
	return cmp.Or(spec.GetJanitor(), spec.GetBuilder())
}

// startChore starts at most one chore, so that the controller can take the pools in turn.
func startChore(p *plan, pool *v1.Pool, _ *v1.ReconcilePoolRequest) error {
	defer p.replyWithNextStep()
	spec, removing := pool.GetSpec(), p.count(views.RemovingItems)
	if item := p.nextFor(spec.GetCleaner(), views.ToBeDeletedItems, removing); item != nil && removalIsChore(pool) {
		p.begin(pool, item, v1.Chore_REMOVE, nil)
		return nil
	}
	item := p.nextFor(settingsOf(spec, v1.Chore_CLEAN), views.Idle(v1.PhaseDirty), p.count(views.ChoreItems)-removing)
	switch {
	case item == nil || deleting(pool):
	case spec.GetJanitor() != nil:
		p.begin(pool, item, v1.Chore_CLEAN, nil)
	case spec.GetActors() != nil && p.requireReady() != nil:
		p.lookAgainAtTenant()
	case spec.GetActors() != nil:
		p.begin(pool, item, v1.Chore_CLONE, nil)
	case spec.GetBuilder() != nil:
		p.build(pool, item)
	}
	return nil
}

func (p *plan) nextFor(settings *v1.ChoreSpec, group views.ItemGroup, running int) *v1.Item {
	item := p.state.ItemAt(p.Ref, group, 0)
	if item == nil || running >= int(cmp.Or(settings.GetConcurrency(), defaultConcurrency)) ||
		!p.reached(item.GetStatus().GetRetryTime().AsTime()) {
		return nil
	}
	return item
}

// build starts a build if its parts are free. It first hands back the parts of earlier builds, which may be the very ones
// that it lacks.
func (p *plan) build(pool *v1.Pool, item *v1.Item) {
	found, lacking := p.findParts(pool)
	if lacking == "" {
		p.returnParts(item, true)
	} else {
		for dirty := range p.ordered(views.Idle(v1.PhaseDirty)) {
			p.returnParts(dirty, true)
		}
	}
	if lacking == "" && len(p.Facts) == 0 {
		p.begin(pool, item, v1.Chore_BUILD, found)
	}
}

func (p *plan) begin(pool *v1.Pool, item *v1.Item, job v1.Chore_Job, needs map[string][]*v1.Item) {
	settings, timeout := settingsOf(pool.GetSpec(), job), defaultChoreTimeout
	if pool.GetSpec().GetActors() != nil {
		timeout = actorChoreTimeout
	}
	chore := &v1.Chore{Job: job, Deadline: timestamppb.New(p.Time.Add(cmp.Or(settings.GetTimeout().AsDuration(), timeout)))}
	if job == v1.Chore_CLONE {
		chore.Actor = names.After(p.Ref.Name, p.Seed.String())
	}
	asSeenByProgram := proto.CloneOf(item)
	asSeenByProgram.Status.Fence = p.fence()
	parts, listing := p.leaseParts(item, needs)
	if job == v1.Chore_BUILD && listing[partsKey] != item.GetStatus().GetUserData()[partsKey] {
		asSeenByProgram.Status.UserData = views.MergeUserData(item.GetStatus().GetUserData(), listing)
		p.change(item, &v1.ItemUserDataChanged{UserData: listing})
	}
	if settings.GetExecutable() != nil {
		chore.Executable = names.After(job.String()+" "+item.GetMetadata().GetName(), p.Seed.String())
		created, err := programFor(pool, asSeenByProgram, settings.GetExecutable(), parts)
		if err != nil {
			p.Facts = nil
			p.fail(item, &v1.Chore{Job: job}, err.Error())
			return
		}
		runs := p.policy.Executables.Plan(p.state, p.Stamp)
		runs.Create(kinds.Executable.Ref(p.Ref.Tenant, chore.GetExecutable()), created)
		p.Facts = append(p.Facts, runs.Facts...)
	}
	p.lease(item, &v1.ItemLeased{Owner: choreOwner, Phase: v1.PhaseCleaning, Chore: chore})
}

func programFor(pool *v1.Pool, item *v1.Item, recipe *v1.ExecutableSpec, parts map[string][]string) (*v1.ExecutableCreated, error) {
	spec, config := proto.CloneOf(recipe), pool.GetSpec().GetConfig()
	needs, err := json.Marshal(parts)
	if err != nil {
		return nil, err
	}
	for _, variable := range append(item.Variables(),
		&v1.EnvVar{Name: "ITEM_NEEDS", Value: string(needs)},
		&v1.EnvVar{Name: "ITEM_CONFIG_TYPE", Value: config.GetType()},
		&v1.EnvVar{Name: "ITEM_CONFIG", Value: config.GetContent()},
	) {
		// A variable's value is expanded as a template. Holders write user data, so theirs must not be.
		variable.Value = strings.ReplaceAll(variable.GetValue(), "{{", `{{"{{"}}`)
		if size := len(variable.GetValue()); size > maxVariableBytes {
			return nil, fmt.Errorf("%s would be %d bytes long; the limit is %d", variable.GetName(), size, maxVariableBytes)
		}
		spec.Env = append(spec.Env, variable)
	}
	annotations := map[string]string{v1.ItemAnnotation: item.GetMetadata().GetName(), "type": pool.ItemType()}
	return &v1.ExecutableCreated{Spec: spec, Labels: pool.OwnLabels(), Annotations: annotations}, nil
}

func reportChore(p *plan, item *v1.Item, request *v1.ReportItemRequest) error {
	chore, failure := item.GetStatus().GetChore(), request.GetFailure()
	if chore == nil || request.GetFence() != item.GetStatus().GetFence() {
		return apierr.New(v1.Error_ABORTED, "%s has no chore with fence %d", p.Ref, request.GetFence())
	}
	if failure == "" && !request.GetInterrupted() {
		if err := p.changeUserData(item, request.GetUserData()); err != nil {
			failure = "its output cannot be kept: " + apierr.From(err).GetMessage()
		}
	}
	// The item names its old actor until that is being deleted, so that it is not leaked. No clone is made before then.
	old := p.state.Actor(p.Ref.Tenant, item.GetStatus().GetActor())
	if chore.GetJob() == v1.Chore_CLONE && (old == nil || old.GetStatus().GetState() == v1.Actor_DELETING) {
		p.change(item, &v1.ItemActorReplaced{Actor: chore.GetActor()})
	}
	done, undone := v1.PhaseFree, v1.PhaseDirty
	if chore.GetJob() == v1.Chore_REMOVE {
		done, undone = v1.PhaseTombstone, v1.PhaseToBeDeleted
	}
	if failure == "" && !request.GetInterrupted() {
		p.endLeaseWithParts(item, done, v1.ItemReleased_CAUSE_UNSPECIFIED)
		return nil
	}
	if failure != "" {
		p.fail(item, chore, failure)
	}
	p.endLeaseWithParts(item, undone, v1.ItemReleased_CAUSE_UNSPECIFIED)
	return nil
}

func (p *plan) fail(item *v1.Item, chore *v1.Chore, failure string) {
	pool := p.poolOf(item)
	backoff := settingsOf(pool.GetSpec(), chore.GetJob()).GetBackoff()
	delay := cmp.Or(backoff.GetInitial().AsDuration(), firstBackoff)
	longest := cmp.Or(backoff.GetMax().AsDuration(), max(delay, lastBackoff))
	for i := uint32(0); i < item.GetStatus().GetFailures() && delay < longest; i++ {
		delay *= 2
	}
	p.change(item, &v1.ItemChoreFailed{Failure: failure, RetryTime: timestamppb.New(p.Time.Add(min(delay, longest)))})
	p.record(kinds.RefOf(pool), &v1.PoolChoreFailed{Failure: &v1.PoolStatus_Failure{
		Item: item.GetMetadata().GetName(), Message: failure, Executable: chore.GetExecutable(), Time: p.now(),
	}})
}
