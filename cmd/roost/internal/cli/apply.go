package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// applyOrder puts what is referred to before what refers to it.
var applyOrder = []kinds.Kind{kinds.Tenant, kinds.Token, kinds.Secret, kinds.Template, kinds.Tag, kinds.Actor, kinds.Executable, kinds.ReplicaSet, kinds.Pool, kinds.Item, kinds.Application}

func (a *app) applyCommand() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update the objects that YAML or JSON documents describe",
		Long: `Create or update the objects that documents of {kind, metadata, spec} describe.

An object that is already as described is left alone. One that differs is
updated if its kind allows that, and is an error otherwise. Nothing is sent if
any document cannot be decoded.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(files) == 0 {
				return errors.New("name a file with -f, or - for standard input")
			}
			return cobra.NoArgs(cmd, args)
		},
	}
	cmd.Flags().StringArrayVarP(&files, "file", "f", nil, "a manifest, or - for standard input")
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		documents, err := a.readManifests(files)
		if err != nil {
			return err
		}
		var (
			faults []error
			sent   []manifest.Document
		)
		for _, document := range documents {
			err := a.apply(ctx, c, &document)
			if faults = append(faults, document.Locate(err)); err == nil {
				sent = append(sent, document)
			} else if apierr.Code(err) == v1.Error_UNAVAILABLE || ctx.Err() != nil {
				return errors.Join(faults...)
			}
		}
		// Only now, since one may need another that comes after it.
		giveUp := time.Now().Add(defaultWait)
		for _, document := range sent {
			faults = append(faults, document.Locate(awaitLaunch(ctx, c, a.refOf(&document), giveUp)))
		}
		return errors.Join(faults...)
	})
	return cmd
}

func (a *app) readManifests(files []string) ([]manifest.Document, error) {
	var (
		all    []manifest.Document
		faults []error
	)
	for _, name := range files {
		documents, err := a.readManifest(name)
		all, faults = append(all, documents...), append(faults, err)
	}
	slices.SortStableFunc(all, func(x, y manifest.Document) int {
		return cmp.Or(slices.Index(applyOrder, x.Kind)-slices.Index(applyOrder, y.Kind), cmp.Compare(hostOf(x), hostOf(y)))
	})
	return all, errors.Join(faults...)
}

// hostOf is empty for all but a serverless tenant, which so comes after its host.
func hostOf(document manifest.Document) string {
	request, _ := document.Request.(*v1.CreateTenantRequest)
	return request.GetSpec().GetServerlessResources().GetSharedTenant()
}

func (a *app) readManifest(name string) ([]manifest.Document, error) {
	if name == "-" {
		return manifest.Read("stdin", a.in)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return manifest.Read(name, file)
}

func (a *app) refOf(document *manifest.Document) kinds.Ref {
	kind, metadata := document.Kind, document.Request.GetMetadata()
	ref := kind.Ref(a.tenantFor(kind), metadata.GetName())
	if !kind.Global() {
		ref.Tenant = cmp.Or(metadata.GetTenant(), ref.Tenant)
	}
	return ref
}

// awaitLaunch reports a program that did not start. It does not wait for one that waits for something else.
func awaitLaunch(ctx context.Context, c *client.Client, ref kinds.Ref, giveUp time.Time) error {
	const poll = 10 * time.Millisecond
	for ; (ref.Kind == kinds.Executable || ref.Kind == kinds.ReplicaSet) && time.Now().Before(giveUp); time.Sleep(poll) {
		object := ref.Kind.New()
		if err := c.Query(ctx, ref.Tenant, ref.Kind, subjects.Get, &v1.GetRequest{Name: ref.Name}, object); err != nil {
			return err
		}
		if state, message := ref.Kind.Status(object); message != "" || !slices.Contains([]string{"PENDING", "STARTING", "SCALING"}, state) {
			return startFailure(object)
		}
	}
	return nil
}

func (a *app) apply(ctx context.Context, c *client.Client, document *manifest.Document) error {
	ref := a.refOf(document)
	if request, ok := document.Request.(*v1.CreateTenantRequest); ok && request.GetWait() == nil {
		request.Wait = durationpb.New(defaultWait) // later documents need it READY
	}
	outcome, err := "created", c.Command(ctx, ref.Tenant, ref.Kind, subjects.Create, document.Request, ref.Kind.ReplyType().New().Interface())
	if code := apierr.Code(err); code == v1.Error_ALREADY_EXISTS {
		outcome, err = change(ctx, c, ref, document)
	} else if code == v1.Error_NOT_FOUND {
		// A clone may exist though its tag is gone.
		if found, unchanged := change(ctx, c, ref, document); apierr.Code(unchanged) != v1.Error_NOT_FOUND {
			outcome, err = found, unchanged
		}
	}
	if err == nil {
		_, err = fmt.Fprintln(a.out, ref, outcome)
	}
	return err
}

func change(ctx context.Context, c *client.Client, ref kinds.Ref, document *manifest.Document) (outcome string, err error) {
	existing := ref.Kind.New()
	if err := c.Query(ctx, ref.Tenant, ref.Kind, subjects.Get, &v1.GetRequest{Name: ref.Name}, existing); err != nil || document.Matches(existing) {
		return "unchanged", err
	}
	// An update would be stored, but what the caller wants is a run of the new spec.
	if run, ok := existing.(*v1.Executable); ok && run.GetStatus().GetState() != v1.Executable_PENDING && document.NeedsNewRun(run) {
		return "", apierr.New(v1.Error_ALREADY_EXISTS, "%s is %s with another spec, and a run is never restarted; use a new name, or delete it first", ref, run.GetStatus().GetState())
	}
	if ref.Kind.UpdateType() == nil {
		return "", apierr.New(v1.Error_ALREADY_EXISTS, "%s exists with another spec, labels or annotations, and cannot be changed; use a new name, or delete it first", ref)
	}
	update := document.Update(existing)
	if request, ok := update.(*v1.UpdateTenantRequest); ok {
		request.Wait = durationpb.New(defaultWait)
	}
	return "updated", c.Command(ctx, ref.Tenant, ref.Kind, subjects.Update, update, ref.Kind.ReplyType().New().Interface())
}
