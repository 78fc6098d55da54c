package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/test/internal/harness"
)

const fewComponents = 100

// benchApplications times a change of one component that turns the state, together with the query
// that shows it. The two sizes are on servers of their own, and take turns.
func (o options) benchApplications(ctx context.Context, _ *harness.Server, c *client.Client) error {
	large := observed{c, o.components}
	return o.withServer(ctx, "few-components", func(ctx context.Context, _ *harness.Server, c *client.Client) error {
		both := []observed{large, {c, fewComponents}}
		for _, app := range both {
			if err := app.furnish(ctx); err != nil {
				return err
			}
		}
		for _, how := range []string{"found by label", "declared by name"} {
			if err := o.compareApplications(ctx, both, how); err != nil {
				return err
			}
		}
		return nil
	})
}

func (o options) compareApplications(ctx context.Context, both []observed, how string) error {
	var surveys, changes [2]latencies
	for i, app := range both {
		if err := surveys[i].time(func() error { return app.define(ctx, how == "declared by name") }); err != nil {
			return err
		}
	}
	for turn := range 2 * o.wakes {
		for i, app := range both {
			if err := changes[i].time(func() error { return app.flip(ctx, turn) }); err != nil {
				return err
			}
		}
	}
	printHeading("One change in an application, and its state read: components " + how)
	printComparison(fmt.Sprint(both[0].size, " components"), changes[0], fmt.Sprint(both[1].size, " components"), changes[1])
	fmt.Printf("from the new spec to READY: %s and %s\n", surveys[0][0].Round(time.Millisecond), surveys[1][0].Round(time.Millisecond))
	return nil
}

// observed is an application of sleeping actors.
type observed struct {
	*client.Client
	size int
}

var observedLabels = map[string]string{"app": "observed"}

func componentName(number int) string { return fmt.Sprintf("a%06d", number) }

func (app observed) furnish(ctx context.Context) error {
	metadata := &v1.Metadata{Name: "observed"}
	_, err := app.CreateTemplate(ctx, names.DefaultTenant, &v1.CreateTemplateRequest{Metadata: metadata, Spec: &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutablePath: "true"}}})
	if err == nil {
		_, err = app.CreateApplication(ctx, names.DefaultTenant, &v1.CreateApplicationRequest{Metadata: metadata})
	}
	if err != nil {
		return err
	}
	creates, ctx := errgroup.WithContext(ctx)
	creates.SetLimit(64)
	for i := range app.size {
		creates.Go(func() error {
			_, err := app.CreateActor(ctx, names.DefaultTenant, &v1.CreateActorRequest{
				Metadata: &v1.Metadata{Name: componentName(i), Labels: observedLabels}, Spec: &v1.ActorSpec{Template: metadata.GetName()},
			})
			return err
		})
	}
	return creates.Wait()
}

func (app observed) define(ctx context.Context, byName bool) error {
	spec := &v1.ApplicationSpec{Selector: &v1.ComponentSelector{MatchLabels: observedLabels}}
	if byName {
		spec.Selector = nil
		for i := range app.size {
			spec.Components = append(spec.Components, &v1.ComponentReference{Kind: string(kinds.Actor), Name: componentName(i)})
		}
	}
	_, err := app.UpdateApplication(ctx, names.DefaultTenant, &v1.UpdateApplicationRequest{Name: "observed", Spec: spec, Wait: durationpb.New(harness.Timeout)})
	return err
}

// flip ties an actor to a worker that does not exist, and in the next turn frees it. The actors are spread over the names.
func (app observed) flip(ctx context.Context, turn int) error {
	const stride = 7919
	name, spec := componentName(turn/2*stride%app.size), &v1.ActorSpec{}
	want, wantFault, wantReady := v1.Application_READY, "", app.size
	if turn%2 == 0 {
		spec.WorkerSelector = &v1.WorkerSelector{MatchLabels: map[string]string{"name": "none"}}
		want, wantFault, wantReady = v1.Application_PROGRESSING, name, app.size-1
	}
	request := &v1.UpdateActorRequest{Name: name, Spec: spec, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"spec.workerSelector"}}}
	if err := app.Command(ctx, names.DefaultTenant, kinds.Actor, subjects.Update, request, &v1.ActorReply{}); err != nil {
		return err
	}
	now, err := client.Get[*v1.Application](ctx, app.Client, names.DefaultTenant, "observed")
	if status := now.GetStatus(); err == nil && (status.GetState() != want || status.GetFault().GetName() != wantFault || int(status.GetCounts().GetReady()) != wantReady) {
		return fmt.Errorf("after a change of actor %s the application is %v", name, status)
	}
	return err
}
