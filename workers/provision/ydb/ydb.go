// Package ydb gives each tenant a database in a YDB cluster, through its CMS API. It runs on a server.
package ydb

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Cms"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Operations"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/provision"
)

// Check implements provision.Provisioner.
func (c *Cluster) Check(ctx context.Context, job provision.Job) error {
	_, err := c.step(ctx, job, func(s session, ctx context.Context) (provision.Step, error) { return provision.Step{}, s.check(ctx) })
	return err
}

// Ensure implements provision.Provisioner.
func (c *Cluster) Ensure(ctx context.Context, job provision.Job) (provision.Step, error) {
	return c.step(ctx, job, session.ensure)
}

// Remove implements provision.Provisioner.
func (c *Cluster) Remove(ctx context.Context, job provision.Job) (provision.Step, error) {
	return c.step(ctx, job, session.remove)
}

var async = &Ydb_Operations.OperationParams{OperationMode: Ydb_Operations.OperationParams_ASYNC}

// database returns nil if there is none at the path.
func (s session) database(ctx context.Context, path string) (*Ydb_Cms.GetDatabaseStatusResult, error) {
	got := outcomeOf(s.cms.GetDatabaseStatus(ctx, &Ydb_Cms.GetDatabaseStatusRequest{Path: path}))
	if got.is(Ydb.StatusIds_NOT_FOUND) {
		return nil, nil
	}
	result := &Ydb_Cms.GetDatabaseStatusResult{}
	return result, got.read("look at "+path, result)
}

func (s session) poll(ctx context.Context) outcome {
	return outcomeOf(s.operations.GetOperation(ctx, &Ydb_Operations.GetOperationRequest{Id: s.Handle}))
}

func (s session) taken() error {
	const advice = "choose another spec.path, or take it as it is with skipInitialization"
	cause := fmt.Errorf("YDB has a database at %s that is not this tenant's; %s", s.path, advice)
	return &provision.Refusal{Cause: cause, Absent: true}
}

func (s session) check(ctx context.Context) error {
	switch database, err := s.database(ctx, s.path); {
	case err != nil:
		return err
	case database.GetState() == Ydb_Cms.GetDatabaseStatusResult_REMOVING:
		return fmt.Errorf("an earlier database at %s is still being removed", s.path)
	case database != nil:
		return s.taken()
	case s.Backing.GetHost() == "":
		return nil
	}
	host, err := s.database(ctx, s.Backing.GetHostPath())
	if err == nil && host.GetRequiredSharedResources() == nil {
		return provision.Refuse("YDB has no shared database at %s, the path of its host", s.Backing.GetHostPath())
	}
	return err
}

// create is safe to repeat: under the same key YDB answers with the first call's operation.
func (s session) create(ctx context.Context) outcome {
	request := &Ydb_Cms.CreateDatabaseRequest{OperationParams: async, Path: s.path, IdempotencyKey: s.Key}
	resources := &Ydb_Cms.Resources{}
	for _, unit := range s.Backing.GetStorageUnits() {
		units := &Ydb_Cms.StorageUnits{UnitKind: unit.GetUnitKind(), Count: uint64(unit.GetCount())}
		resources.StorageUnits = append(resources.StorageUnits, units)
	}
	switch s.Backing.GetKind() {
	case v1.TenantBacking_SERVERLESS:
		request.ResourcesKind = &Ydb_Cms.CreateDatabaseRequest_ServerlessResources{
			ServerlessResources: &Ydb_Cms.ServerlessResources{SharedDatabasePath: s.Backing.GetHostPath()},
		}
	case v1.TenantBacking_SHARED:
		request.ResourcesKind = &Ydb_Cms.CreateDatabaseRequest_SharedResources{SharedResources: resources}
	default:
		request.ResourcesKind = &Ydb_Cms.CreateDatabaseRequest_Resources{Resources: resources}
	}
	return outcomeOf(s.cms.CreateDatabase(ctx, request))
}

func (s session) ensure(ctx context.Context) (provision.Step, error) {
	if s.Established {
		return s.converge(ctx)
	}
	call, doing := s.create, "create "+s.path
	if s.Handle != "" {
		call = s.poll
	}
	switch got := call(ctx); {
	case got.pending():
		return provision.Step{Handle: cmp.Or(s.Handle, got.operation.GetId()), Progress: "YDB is creating " + s.path}, nil
	case got.is(Ydb.StatusIds_SUCCESS), s.Handle != "" && got.is(Ydb.StatusIds_NOT_FOUND): // it may forget an operation
		return s.converge(ctx)
	case got.is(Ydb.StatusIds_ALREADY_EXISTS):
		return provision.Step{}, s.taken()
	case s.Handle == "" && got.is(Ydb.StatusIds_PRECONDITION_FAILED):
		return provision.Step{}, got.cause(doing) // its host is not running yet
	case got.is(Ydb.StatusIds_BAD_REQUEST), s.Handle != "" && got.err == nil:
		if database, err := s.database(ctx, s.path); err == nil && database == nil {
			return provision.Step{}, &provision.Refusal{Cause: got.cause(doing), Absent: true}
		}
		fallthrough
	default:
		return provision.Step{}, got.failure(doing)
	}
}

// converge adds the units that are missing, and is done only when the database runs with all of them.
func (s session) converge(ctx context.Context) (provision.Step, error) {
	database, err := s.database(ctx, s.path)
	switch state := database.GetState(); {
	case err != nil:
		return provision.Step{}, err
	case database == nil || state == Ydb_Cms.GetDatabaseStatusResult_REMOVING:
		return provision.Step{}, &provision.Refusal{Cause: fmt.Errorf("YDB no longer has %s", s.path), Absent: true}
	case state == Ydb_Cms.GetDatabaseStatusResult_PENDING_RESOURCES:
		return provision.Step{Progress: s.path + " waits for its nodes to be started"}, nil
	case state != Ydb_Cms.GetDatabaseStatusResult_RUNNING:
		return provision.Step{Progress: fmt.Sprint(s.path, " is ", state)}, nil
	}
	has := map[string]uint64{}
	for _, unit := range cmp.Or(database.GetRequiredResources(), database.GetRequiredSharedResources()).GetStorageUnits() {
		has[unit.GetUnitKind()] += unit.GetCount()
	}
	// An alter adds, so the generation and the key keep a repeated one from adding twice.
	alter := &Ydb_Cms.AlterDatabaseRequest{
		Path: s.path, Generation: database.GetGeneration(), IdempotencyKey: fmt.Sprint(s.Key, "-", database.GetGeneration()),
	}
	for _, unit := range s.Backing.GetStorageUnits() {
		switch kind, wanted := unit.GetUnitKind(), uint64(unit.GetCount()); {
		case has[kind] == 0 && s.Backing.GetKind() == v1.TenantBacking_SHARED:
			return provision.Step{}, provision.Refuse(
				"%s is shared, so YDB adds only units of the kinds that it has, and %q is not one", s.path, kind)
		case wanted > has[kind]:
			alter.StorageUnitsToAdd = append(alter.StorageUnitsToAdd, &Ydb_Cms.StorageUnits{UnitKind: kind, Count: wanted - has[kind]})
		case wanted < has[kind]:
			return provision.Step{}, provision.Refuse("%s has %d units of the kind %q, and units can only be added", s.path, has[kind], kind)
		}
	}
	if len(alter.GetStorageUnitsToAdd()) == 0 {
		return provision.Step{}, nil
	}
	if got := outcomeOf(s.cms.AlterDatabase(ctx, alter)); !got.pending() && !got.is(Ydb.StatusIds_SUCCESS) {
		return provision.Step{}, got.failure("add units to " + s.path)
	}
	return provision.Step{Progress: "YDB is adding units to " + s.path}, nil
}

func (s session) remove(ctx context.Context) (provision.Step, error) {
	doing, removing := "remove "+s.path, provision.Step{Handle: s.Handle, Progress: "YDB is removing " + s.path}
	database, err := s.database(ctx, s.path)
	if err != nil || database == nil {
		return provision.Step{}, err
	}
	if s.Handle != "" {
		switch got := s.poll(ctx); {
		case got.is(Ydb.StatusIds_SUCCESS) && database.GetState() != Ydb_Cms.GetDatabaseStatusResult_REMOVING:
			return provision.Step{}, nil // the path is another's by now
		case got.pending(), got.is(Ydb.StatusIds_SUCCESS), got.is(Ydb.StatusIds_NOT_FOUND):
			return removing, nil
		default:
			return provision.Step{}, got.failure(doing)
		}
	}
	if !s.Established && database.GetState() != Ydb_Cms.GetDatabaseStatusResult_REMOVING {
		// The create's outcome was never heard, and only its key can tell whose database this is.
		if got := s.create(ctx); got.is(Ydb.StatusIds_ALREADY_EXISTS) {
			return provision.Step{}, nil
		} else if !got.pending() && !got.is(Ydb.StatusIds_SUCCESS) {
			return provision.Step{}, got.failure(doing)
		}
	}
	got := outcomeOf(s.cms.RemoveDatabase(ctx, &Ydb_Cms.RemoveDatabaseRequest{Path: s.path, OperationParams: async}))
	removing.Handle = got.operation.GetId()
	if got.pending() || got.is(Ydb.StatusIds_SUCCESS) || got.is(Ydb.StatusIds_NOT_FOUND) {
		return removing, nil
	}
	return provision.Step{}, got.failure(doing)
}
