package apply

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// dryRun has the server decide the commands in order without applying them.
func (p *Plan) dryRun(ctx context.Context) error {
	var (
		steps    []*Step
		commands []client.Step
	)
	for _, step := range p.Steps {
		if step.request == nil {
			continue
		}
		command := client.Step{Tenant: step.Ref.Tenant, Kind: step.Ref.Kind, Verb: step.verb, Request: step.request}
		if c := p.codeOf(step); c != nil {
			command.CodeBytes = uint64(c.bytes)
		}
		steps, commands = append(steps, step), append(commands, command)
	}
	if len(steps) == 0 {
		return nil
	}
	outcomes, err := p.client.Rehearse(ctx, commands)
	if err != nil {
		return fmt.Errorf("the documents cannot be checked: %w", err)
	}
	planned := len(p.Steps)
	for i, outcome := range outcomes {
		switch step := steps[i]; {
		case step.Outcome == Pruned && step.Ref.Kind == kinds.Template && outcome.GetError().GetCode() == v1.Error_FAILED_PRECONDITION:
			p.keepIfNeeded(step, outcome.GetError().GetMessage())
		case outcome.GetError() != nil && (step.fault == nil || outcome.GetError().GetCode() == v1.Error_INVALID_ARGUMENT):
			step.fault = step.locate(outcome.GetError())
		case !outcome.GetChanges() && step.Outcome == Updated:
			// Only the server knows a secret's value.
			step.Outcome, step.request = Unchanged, nil
		}
	}
	p.dropKept()
	if len(outcomes) < len(steps) && len(p.Steps) < planned && p.faults() == nil {
		return p.dryRun(ctx) // the server stopped early, at refusals that are now out of the way
	}
	return nil
}

// locate names the field of the document, where the server names that of a mask made from it.
func (s *Step) locate(err error) error {
	if s.Document == nil {
		return fmt.Errorf("%s cannot be pruned: %w", s.Ref, err)
	}
	masked, ok := s.request.(interface{ GetUpdateMask() *fieldmaskpb.FieldMask })
	if !ok || len(apierr.From(err).GetFields()) == 0 {
		return s.Document.Locate(err)
	}
	refusal := proto.CloneOf(apierr.From(err))
	for _, field := range refusal.GetFields() {
		for i, path := range masked.GetUpdateMask().GetPaths() {
			if field.GetPath() == codec.IndexPath("updateMask", i) {
				field.Path = path
			}
		}
	}
	return s.Document.Locate(refusal)
}
