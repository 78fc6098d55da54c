// Package provision makes and removes what a tenant needs outside the log.
package provision

import (
	"context"
	"errors"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/snapshots"
)

// ErrPermanent marks a failure that another attempt cannot mend.
var ErrPermanent = errors.New("not retried")

// Provisioner acts for an operation. A crash may repeat any call, with the same spec.
type Provisioner interface {
	// Create returns the provisioner's own name for what it made.
	Create(ctx context.Context, spec *v1.OperationSpec) (handle string, err error)
	Delete(ctx context.Context, spec *v1.OperationSpec) error
}

// LocalName is the name of the Local provisioner in a tenant's spec.
const LocalName = "local"

// Local gives a tenant an area in the snapshot store. The area goes by uid, so a
// tenant that reuses a name never sees its predecessor's data.
type Local struct {
	Snapshots snapshots.Dir
}

// Create implements Provisioner.
func (l Local) Create(_ context.Context, spec *v1.OperationSpec) (string, error) {
	return "snapshots/" + spec.GetTenantUid(), l.Snapshots.PrepareArea(spec.GetTenantUid())
}

// Delete implements Provisioner.
func (l Local) Delete(_ context.Context, spec *v1.OperationSpec) error {
	return l.Snapshots.RemoveArea(spec.GetTenantUid())
}
