package ydb

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Issue"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Operations"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/workers/provision"
)

// outcome is how a call has ended. YDB's own failures arrive in the operation, under gRPC's OK.
type outcome struct {
	operation *Ydb_Operations.Operation
	err       error
}

type operationReply interface {
	GetOperation() *Ydb_Operations.Operation
}

func outcomeOf(reply operationReply, err error) outcome {
	if err == nil && reply.GetOperation() == nil {
		err = errors.New("the reply has no operation")
	}
	return outcome{reply.GetOperation(), err}
}

func (o outcome) pending() bool { return o.err == nil && !o.operation.GetReady() }

func (o outcome) is(code Ydb.StatusIds_StatusCode) bool {
	return o.operation.GetReady() && o.operation.GetStatus() == code
}

// The failures that a retry cannot fix.
var (
	finalCodes    = []codes.Code{codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument, codes.Unimplemented}
	finalStatuses = []Ydb.StatusIds_StatusCode{
		Ydb.StatusIds_BAD_REQUEST, Ydb.StatusIds_UNAUTHORIZED, Ydb.StatusIds_SCHEME_ERROR, Ydb.StatusIds_GENERIC_ERROR,
		Ydb.StatusIds_PRECONDITION_FAILED, Ydb.StatusIds_ALREADY_EXISTS, Ydb.StatusIds_NOT_FOUND, Ydb.StatusIds_UNSUPPORTED,
	}
)

// cause is nil for an operation that has succeeded.
func (o outcome) cause(doing string) error {
	switch {
	case o.err != nil:
		return fmt.Errorf("%s: %w", doing, o.err)
	case o.pending():
		return fmt.Errorf("%s: YDB has no answer yet", doing)
	case o.is(Ydb.StatusIds_SUCCESS):
		return nil
	}
	parts := append([]string{o.operation.GetStatus().String()}, messages(o.operation.GetIssues())...)
	return fmt.Errorf("%s: YDB answered %s", doing, strings.Join(parts, ": "))
}

// failure is the cause, as a refusal if it is final.
func (o outcome) failure(doing string) error {
	if slices.Contains(finalCodes, status.Code(o.err)) || slices.ContainsFunc(finalStatuses, o.is) {
		return &provision.Refusal{Cause: o.cause(doing)}
	}
	return o.cause(doing)
}

func (o outcome) read(doing string, result proto.Message) error {
	if err := o.failure(doing); err != nil {
		return err
	}
	if err := o.operation.GetResult().UnmarshalTo(result); err != nil {
		return fmt.Errorf("%s: YDB's result cannot be read: %w", doing, err)
	}
	return nil
}

func messages(issues []*Ydb_Issue.IssueMessage) (all []string) {
	for _, issue := range issues {
		all = append(append(all, issue.GetMessage()), messages(issue.GetIssues())...)
	}
	return all
}
