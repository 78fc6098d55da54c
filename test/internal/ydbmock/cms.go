package ydbmock

import (
	"context"
	"fmt"
	"strings"

	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Cms"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Issue"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Operations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// The states of a database.
const (
	Creating     = Ydb_Cms.GetDatabaseStatusResult_CREATING
	Running      = Ydb_Cms.GetDatabaseStatusResult_RUNNING
	Removing     = Ydb_Cms.GetDatabaseStatusResult_REMOVING
	WithoutNodes = Ydb_Cms.GetDatabaseStatusResult_PENDING_RESOURCES
)

// Database is one of the cluster's.
type Database struct {
	State  Ydb_Cms.GetDatabaseStatusResult_State
	Shared bool
	Host   string
	Units  map[string]uint64

	generation        uint64
	alterKey, removal string
}

// work is a long-running operation.
type work struct {
	path string
	// status is set once it has ended.
	status Ydb.StatusIds_StatusCode
}

func ended(status Ydb.StatusIds_StatusCode, message string) *Ydb_Operations.Operation {
	nested := []*Ydb_Issue.IssueMessage{{Message: message}}
	return &Ydb_Operations.Operation{Ready: true, Status: status, Issues: []*Ydb_Issue.IssueMessage{{Message: "the request failed", Issues: nested}}}
}

func succeeded(result proto.Message) *Ydb_Operations.Operation {
	operation := &Ydb_Operations.Operation{Ready: true, Status: Ydb.StatusIds_SUCCESS}
	if result != nil {
		operation.Result, _ = anypb.New(result) // the caller would find none
	}
	return operation
}

func (c *Cluster) begin(path string) string {
	id := fmt.Sprint("ydb://cmsrequest/", len(c.works)+1)
	c.works[id] = &work{path: path}
	return id
}

func addUnits(to map[string]uint64, units []*Ydb_Cms.StorageUnits) bool {
	for _, unit := range units {
		if kind := unit.GetUnitKind(); kind != "ssd" && kind != "hdd" {
			return false
		}
	}
	for _, unit := range units {
		to[unit.GetUnitKind()] += unit.GetCount()
	}
	return true
}

func (c *Cluster) create(request *Ydb_Cms.CreateDatabaseRequest) *Ydb_Operations.Operation {
	path, key := request.GetPath(), request.GetIdempotencyKey()
	database := &Database{State: Creating, Shared: request.GetSharedResources() != nil, Host: request.GetServerlessResources().GetSharedDatabasePath(), Units: map[string]uint64{}, generation: 1}
	known := addUnits(database.Units, append(request.GetResources().GetStorageUnits(), request.GetSharedResources().GetStorageUnits()...))
	switch old, host := c.Databases[path], c.Databases[database.Host]; {
	case key != "" && c.keys[path+" "+key] != "":
		return &Ydb_Operations.Operation{Id: c.keys[path+" "+key]} // even after a removal
	case old != nil && old.State == Removing:
		return ended(Ydb.StatusIds_PRECONDITION_FAILED, "it is being removed")
	case old != nil:
		return ended(Ydb.StatusIds_ALREADY_EXISTS, "it exists")
	case !known:
		return ended(Ydb.StatusIds_BAD_REQUEST, "unsupported storage unit kind")
	case !strings.HasPrefix(path, "/Root/"), database.Host == "" && len(database.Units) == 0, database.Host != "" && host == nil:
		return ended(Ydb.StatusIds_BAD_REQUEST, "bad path or resources")
	case host != nil && (!host.Shared || host.State != Running):
		return ended(Ydb.StatusIds_PRECONDITION_FAILED, "the host is not shared, or not running")
	case c.Full:
		return ended(Ydb.StatusIds_UNAVAILABLE, "the quota of tenants is used up")
	}
	c.Created++
	c.Databases[path], c.keys[path+" "+key] = database, c.begin(path)
	return &Ydb_Operations.Operation{Id: c.keys[path+" "+key]}
}

// CreateDatabase implements the CMS service.
func (c *Cluster) CreateDatabase(_ context.Context, request *Ydb_Cms.CreateDatabaseRequest) (*Ydb_Cms.CreateDatabaseResponse, error) {
	return &Ydb_Cms.CreateDatabaseResponse{Operation: c.create(request)}, nil
}

// GetOperation implements the operation service. Work ends when it is polled, unless the cluster is Slow.
func (c *Cluster) GetOperation(_ context.Context, request *Ydb_Operations.GetOperationRequest) (*Ydb_Operations.GetOperationResponse, error) {
	reply, w := &Ydb_Operations.GetOperationResponse{}, c.works[request.GetId()]
	switch {
	case w == nil:
		reply.Operation = ended(Ydb.StatusIds_NOT_FOUND, "unknown operation")
	case w.status == 0 && c.Slow:
		reply.Operation = &Ydb_Operations.Operation{} // without the id, which the caller must keep
	default:
		c.finish(w)
		reply.Operation = ended(w.status, "its storage pool could not be made")
	}
	return reply, nil
}

func (c *Cluster) finish(w *work) {
	if w.status != 0 {
		return
	}
	w.status = Ydb.StatusIds_SUCCESS
	switch database := c.Databases[w.path]; {
	case database.State == Removing:
		delete(c.Databases, w.path)
	case c.Broken:
		w.status = Ydb.StatusIds_INTERNAL_ERROR
		delete(c.Databases, w.path)
	case c.NoNodes:
		database.State = WithoutNodes
	default:
		database.State = Running
	}
}

// Finish ends all work, as time would.
func (c *Cluster) Finish() {
	for _, w := range c.works {
		c.finish(w)
	}
}

// GetDatabaseStatus implements the CMS service.
func (c *Cluster) GetDatabaseStatus(_ context.Context, request *Ydb_Cms.GetDatabaseStatusRequest) (*Ydb_Cms.GetDatabaseStatusResponse, error) {
	database := c.Databases[request.GetPath()]
	if database == nil {
		return &Ydb_Cms.GetDatabaseStatusResponse{Operation: ended(Ydb.StatusIds_NOT_FOUND, "unknown tenant")}, nil
	}
	result, resources := &Ydb_Cms.GetDatabaseStatusResult{Path: request.GetPath(), State: database.State, Generation: database.generation}, &Ydb_Cms.Resources{}
	for kind, count := range database.Units {
		resources.StorageUnits = append(resources.StorageUnits, &Ydb_Cms.StorageUnits{UnitKind: kind, Count: count})
	}
	switch {
	case database.Host != "":
		result.ResourcesKind = &Ydb_Cms.GetDatabaseStatusResult_ServerlessResources{ServerlessResources: &Ydb_Cms.ServerlessResources{SharedDatabasePath: database.Host}}
	case database.Shared:
		result.ResourcesKind = &Ydb_Cms.GetDatabaseStatusResult_RequiredSharedResources{RequiredSharedResources: resources}
	default:
		result.ResourcesKind = &Ydb_Cms.GetDatabaseStatusResult_RequiredResources{RequiredResources: resources}
	}
	return &Ydb_Cms.GetDatabaseStatusResponse{Operation: succeeded(result)}, nil
}

// AlterDatabase implements the CMS service.
func (c *Cluster) AlterDatabase(_ context.Context, request *Ydb_Cms.AlterDatabaseRequest) (*Ydb_Cms.AlterDatabaseResponse, error) {
	reply := &Ydb_Cms.AlterDatabaseResponse{Operation: succeeded(nil)}
	switch database := c.Databases[request.GetPath()]; {
	case database == nil:
		reply.Operation = ended(Ydb.StatusIds_NOT_FOUND, "unknown tenant")
	case database.State != Running:
		reply.Operation = ended(Ydb.StatusIds_UNAVAILABLE, "it is busy")
	case request.GetIdempotencyKey() != "" && request.GetIdempotencyKey() == database.alterKey:
	case request.GetGeneration() != 0 && request.GetGeneration() != database.generation:
		reply.Operation = ended(Ydb.StatusIds_BAD_REQUEST, "the generation does not match")
	case !addUnits(database.Units, request.GetStorageUnitsToAdd()):
		reply.Operation = ended(Ydb.StatusIds_BAD_REQUEST, "unsupported storage unit kind")
	default:
		database.generation, database.alterKey = database.generation+1, request.GetIdempotencyKey()
	}
	return reply, nil
}

func (c *Cluster) remove(path string) *Ydb_Operations.Operation {
	database := c.Databases[path]
	for _, other := range c.Databases {
		if other.Host == path {
			return ended(Ydb.StatusIds_PRECONDITION_FAILED, "it has serverless tenants")
		}
	}
	switch {
	case database == nil:
		return ended(Ydb.StatusIds_NOT_FOUND, "unknown tenant")
	case database.State == Creating:
		return ended(Ydb.StatusIds_UNAVAILABLE, "it is busy")
	case database.State != Removing:
		database.State, database.removal = Removing, c.begin(path)
	}
	return &Ydb_Operations.Operation{Id: database.removal}
}

// RemoveDatabase implements the CMS service.
func (c *Cluster) RemoveDatabase(_ context.Context, request *Ydb_Cms.RemoveDatabaseRequest) (*Ydb_Cms.RemoveDatabaseResponse, error) {
	return &Ydb_Cms.RemoveDatabaseResponse{Operation: c.remove(request.GetPath())}, nil
}
