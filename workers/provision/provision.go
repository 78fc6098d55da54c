// Package provision makes and removes what a tenant needs outside the log. It runs on the server that is the writer.
package provision

import (
	"context"
	"fmt"

	"github.com/roost/roost/events/blob"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Provisioner carries out the operations on tenants in one backend. A crash may repeat any call. An error counts
// as transient unless it is a *Refusal. It is logged, so it must hold no credential.
type Provisioner interface {
	// Check reaches the backend and checks that the tenant can be made there. It changes nothing.
	Check(context.Context, Job) error
	// Ensure moves the backend towards the job's backing, and is called until its step is done.
	Ensure(context.Context, Job) (Step, error)
	// Remove is the same for deleting what Ensure made, or may have.
	Remove(context.Context, Job) (Step, error)
	// Environment is the connection settings for the tenant's programs. It uses no network.
	Environment(Job) ([]*v1.EnvVar, error)
}

// Job is a tenant, and how far its operation has come.
type Job struct {
	Tenant, UID string
	Backing     *v1.TenantBacking
	// Key is the idempotency key. A delete has that of the create.
	Key string
	// Handle is the last one that a step of this operation gave.
	Handle string
	// Established is set once a create has succeeded.
	Established bool
}

// Step is the state of the work after a call.
type Step struct {
	// Handle identifies the work in the backend.
	Handle string
	// Progress says what is under way. It is empty when all is done.
	Progress string
}

// Refusal is a failure that a retry cannot fix.
type Refusal struct { //nolint:errname // it reads better so
	Cause error
	// Absent is set if nothing of the tenant's exists in the backend.
	Absent bool
}

func (r *Refusal) Error() string { return r.Cause.Error() }

// Refuse returns a *Refusal.
func Refuse(format string, args ...any) error { return &Refusal{Cause: fmt.Errorf(format, args...)} }

// Local gives a tenant a prefix in the snapshot store. The prefix is its uid, so a
// tenant that reuses a name never sees its predecessor's data.
type Local struct {
	Snapshots blob.Store
}

// Check implements Provisioner.
func (Local) Check(context.Context, Job) error { return nil }

// Ensure implements Provisioner.
func (l Local) Ensure(ctx context.Context, job Job) (Step, error) {
	return Step{Handle: "snapshots/" + job.UID}, l.Snapshots.MakeFolder(ctx, job.UID)
}

// Remove implements Provisioner.
func (l Local) Remove(ctx context.Context, job Job) (Step, error) {
	return Step{}, blob.UnlessHeld(l.Snapshots.RemoveFolder(ctx, job.UID))
}

// Environment implements Provisioner.
func (Local) Environment(Job) ([]*v1.EnvVar, error) { return nil, nil }
