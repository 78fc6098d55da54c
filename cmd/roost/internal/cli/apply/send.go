package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/bundle"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// Observer has the parts of sending a plan that a person sees.
type Observer struct {
	// Waiting is called before a command that waits for its goal, and what it returns after it.
	Waiting func(kinds.Ref) (done func())
	// Upload stores a template's code.
	Upload func(ctx context.Context, tenant string, folder *bundle.Folder) (*v1.Code, error)
	// Done is called for each step that has had its outcome, in the plan's order.
	Done func(*Step)
}

// Send goes on past a refusal, but then prunes nothing. Wait bounds each command that a later one may depend on.
func (p *Plan) Send(ctx context.Context, wait time.Duration, observer Observer) error {
	for rest := p.Steps; len(rest) > 0; {
		group := rest[:together(rest)]
		if rest = rest[len(group):]; group[0].Outcome == Pruned && p.faults() != nil {
			return errors.Join(p.faults(), errors.New("so the pruning has stopped; apply again"))
		}
		for _, step := range group {
			step.fault = errNotSent
		}
		err := each(ctx, group, maxConcurrent, func(ctx context.Context, step *Step) error { return p.sendStep(ctx, step, wait, observer) })
		for _, step := range group {
			if step.fault == nil {
				observer.Done(step)
			} else if errors.Is(step.fault, errNotSent) {
				step.fault = nil
			}
		}
		if err != nil {
			return errors.Join(cmp.Or(p.faults(), err), errors.New("the rest was not sent; apply again to finish"))
		}
	}
	return p.faults()
}

var errNotSent = errors.New("not sent")

// together counts the next steps that may be sent at once. Only actors are, since there may be many and none depends on another.
func together(steps []*Step) int {
	const most = 16 * maxConcurrent
	count := 1
	for count < min(most, len(steps)) && steps[0].Ref.Kind == kinds.Actor && steps[count].Ref.Kind == kinds.Actor && (steps[count].Outcome == Pruned) == (steps[0].Outcome == Pruned) {
		count++
	}
	return count
}

// sendStep returns an error only if there is no point in going on.
func (p *Plan) sendStep(ctx context.Context, step *Step, wait time.Duration, observer Observer) (err error) {
	needed := step.request != nil
	if step.Outcome == Pruned {
		needed, err = p.stillPrunable(ctx, step)
	} else {
		err = p.upload(ctx, step, observer)
	}
	if needed && err == nil {
		// What is in a tenant needs it READY, and a template cannot go before its actors have.
		if step.Ref.Kind == kinds.Tenant || step.Ref.Kind == kinds.Actor && step.Outcome == Pruned {
			request := step.request.ProtoReflect()
			request.Set(request.Descriptor().Fields().ByName("wait"), protoreflect.ValueOfMessage(durationpb.New(wait).ProtoReflect()))
			defer observer.Waiting(step.Ref)()
		}
		err = p.command(ctx, step, time.Now().Add(wait))
	}
	if step.fault = nil; err != nil {
		step.fault = step.locate(err)
	}
	if slices.Contains([]v1.Error_Code{v1.Error_UNAVAILABLE, v1.Error_UNAUTHENTICATED, v1.Error_CANCELLED}, apierr.Code(err)) {
		return err
	}
	return nil
}

// command sends one step, and retries under the same id while the server refuses it as overloaded.
func (p *Plan) command(ctx context.Context, step *Step, giveUp time.Time) error {
	const pause = 100 * time.Millisecond
	for id := client.WithCommandID(commandPrefix + uuid.NewString()); ; {
		err := p.client.Command(ctx, step.Ref.Tenant, step.Ref.Kind, step.verb, step.request, step.Ref.Kind.ReplyType().New().Interface(), id)
		if apierr.From(err).GetReason() != v1.Error_OVERLOADED || time.Now().After(giveUp) {
			return err
		}
		if err := waits.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
