// Package apply makes a server's objects as manifests describe them: it plans the
// commands, has the server check them all in a dry run, and only then sends them.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/selector"
)

// Outcome is what a step does to its object.
type Outcome string

// The outcomes.
const (
	Created   Outcome = "created"
	Updated   Outcome = "updated"
	Unchanged Outcome = "unchanged"
	Pruned    Outcome = "pruned"
	// Skipped is for a printed copy of something that the server made, and no longer has.
	Skipped Outcome = "skipped"
)

// Step is one object's part of a plan.
type Step struct {
	Ref     kinds.Ref
	Outcome Outcome
	// Document is nil for an object that is pruned.
	Document *manifest.Document
	// Existing is nil for an object that is created.
	Existing kinds.Object

	verb    subjects.Verb
	request proto.Message
	fault   error
}

// Plan is what it takes to make a server as some documents describe it.
type Plan struct {
	Steps []*Step
	// Notes are worth telling, and no reason to stop.
	Notes []string

	client *client.Client
	config Config
	byRef  map[kinds.Ref]*Step
	code   map[string]*code
}

// Config says how to read the documents.
type Config struct {
	// Tenant is that of the documents that name none.
	Tenant string
	// Prune, unless it is empty, selects the objects that go if no document describes them.
	Prune selector.Selector
}

// maxConcurrent bounds the requests that are open together.
const maxConcurrent = 16

// New makes a plan, and changes nothing on the server. It returns every error that sending the plan's commands would meet now.
func New(ctx context.Context, c *client.Client, documents []manifest.Document, config Config) (*Plan, error) {
	measured, err := measureCode(documents)
	if err != nil {
		return nil, err
	}
	p := &Plan{client: c, config: config, byRef: map[kinds.Ref]*Step{}, code: measured}
	if err := p.gather(documents); err != nil {
		return nil, err
	}
	err = each(ctx, p.Steps, maxConcurrent, p.compare)
	for _, stage := range []func(context.Context) error{p.prune, p.checkReferences, p.dryRun} {
		if err == nil {
			err = stage(ctx)
		}
	}
	if err = cmp.Or(err, p.faults()); err != nil {
		return nil, err
	}
	return p, nil
}

// Count returns how many steps have the outcome.
func (p *Plan) Count(outcome Outcome) (count int) {
	for _, step := range p.Steps {
		if step.Outcome == outcome {
			count++
		}
	}
	return count
}

func (p *Plan) faults() error {
	var faults []error
	for _, step := range p.Steps {
		faults = append(faults, step.fault)
	}
	return errors.Join(faults...)
}

// each runs a function for several steps at once, and stops at the first error.
func each(ctx context.Context, steps []*Step, limit int, do func(context.Context, *Step) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, step := range steps {
		group.Go(func() error {
			if inner.Err() != nil {
				return inner.Err()
			}
			return do(ctx, step) // what is under way is finished, so that its outcome is known
		})
	}
	return group.Wait()
}

// gather gives each object one step, in the order of sending.
func (p *Plan) gather(documents []manifest.Document) error {
	var faults []error
	for i := range documents {
		document := &documents[i]
		metadata := document.Request.GetMetadata()
		ref := document.Kind.Ref(cmp.Or(metadata.GetTenant(), p.config.Tenant), metadata.GetName())
		if ref.Kind.Global() {
			ref.Tenant = ""
		}
		switch first := p.byRef[ref]; {
		case first == nil || ref.Name == "":
			p.byRef[ref] = &Step{Ref: ref, Document: document}
			p.Steps = append(p.Steps, p.byRef[ref])
		case len(document.Differences(first.Document.Request)) > 0:
			faults = append(faults, document.Fault("metadata.name", "%s is described in another way at %s; keep one of the two", ref, first.Document.Place("")))
		}
	}
	// This puts a serverless tenant after its host.
	slices.SortStableFunc(p.Steps, func(x, y *Step) int {
		return cmp.Or(x.Ref.Kind.Rank()-y.Ref.Kind.Rank(), cmp.Compare(hostOf(x.Document), hostOf(y.Document)))
	})
	return errors.Join(faults...)
}

func hostOf(document *manifest.Document) string {
	request, _ := document.Request.(*v1.CreateTenantRequest)
	return request.GetSpec().GetServerlessResources().GetSharedTenant()
}

// lookUp returns nil for an object that does not exist, as none with a faulty name does.
func (p *Plan) lookUp(ctx context.Context, ref kinds.Ref) (kinds.Object, error) {
	if ref.Kind.CheckName(ref.Name) != nil || ref.Kind.CheckTenant(ref.Tenant) != nil {
		return nil, nil //nolint:nilerr // the dry run reports the error
	}
	object := ref.Kind.New()
	switch err := p.client.Query(ctx, ref.Tenant, ref.Kind, subjects.Get, &v1.GetRequest{Name: ref.Name}, object); {
	case apierr.Code(err) == v1.Error_NOT_FOUND:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return object, nil
}

// compare chooses a document's command.
func (p *Plan) compare(ctx context.Context, step *Step) (err error) {
	document, kind := step.Document, step.Ref.Kind
	if step.Existing, err = p.lookUp(ctx, step.Ref); apierr.Code(err) == v1.Error_PERMISSION_DENIED {
		step.fault = document.Locate(err)
		return nil
	}
	switch {
	case err != nil:
		return err
	case step.Existing == nil && document.ServerMade():
		step.Outcome = Skipped
	case step.Existing == nil && kind.CreateType() == nil:
		step.fault = document.Fault("kind", "%s does not exist, and only the server makes %s; leave it out", step.Ref, kind.Plural())
	case step.Existing == nil:
		step.Outcome, step.verb, step.request = Created, subjects.Create, document.Request
	default:
		step.fault = step.change()
	}
	return nil
}

func (s *Step) change() error {
	document, kind := s.Document, s.Ref.Kind
	changed := document.Differences(s.Existing)
	state, _ := kind.Status(s.Existing)
	run, _ := s.Existing.(*v1.Executable)
	switch leaving := !document.ServerMade() && isLeaving(s.Existing); {
	case leaving && kind != kinds.Pool: // whose update calls that off
		return document.Fault("metadata.name", "%s is being deleted; apply again once it has gone", s.Ref)
	case len(changed) == 0 && !leaving:
		s.Outcome = Unchanged
		return nil
	case kind.CreateType() == nil:
		return s.frozen(changed, "only the server changes %s; leave it out", kind.Plural())
	case kind.UpdateType() == nil:
		return s.frozen(changed, "%s cannot be changed; use a new name, or delete it first", kind.Plural())
	case run != nil && run.GetStatus().GetState() != v1.Executable_PENDING:
		// An update would be stored, but what the caller wants is a run of the new spec.
		changed = slices.DeleteFunc(changed, func(path string) bool { return path == "spec.stop" || !manifest.Within(path, "spec") })
		if err := s.frozen(changed, "it is %s, and a run is never restarted; use a new name, or delete it first", state); err != nil {
			return err
		}
	}
	s.Outcome, s.verb, s.request = Updated, subjects.Update, document.Update(s.Existing)
	return nil
}

func isLeaving(object kinds.Object) bool {
	kind := kinds.Of(object)
	state, _ := kind.Status(object)
	status, _ := kind.StatusOf(object).(interface{ GetDeleting() bool })
	return state == "DELETING" || status != nil && status.GetDeleting()
}

func (s *Step) frozen(paths []string, why string, args ...any) error {
	faults := make([]error, len(paths))
	for i, path := range paths {
		if manifest.Within(path, "spec.code") && s.Document.CodeFolder != "" {
			path = manifest.CodePath
		}
		faults[i] = s.Document.Fault(path, "differs from that of %s, but %s", s.Ref, fmt.Sprintf(why, args...))
	}
	return errors.Join(faults...)
}
