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

// answer is the outcome of a call. YDB's own failures arrive in the operation, under gRPC's OK.
type answer struct {
	operation *Ydb_Operations.Operation
	err       error
}

func answerOf(reply interface {
	GetOperation() *Ydb_Operations.Operation
}, err error,
) answer {
	if err == nil && reply.GetOperation() == nil {
		err = errors.New("the reply has no operation")
	}
	return answer{reply.GetOperation(), err}
}

func (a answer) pending() bool { return a.err == nil && !a.operation.GetReady() }

func (a answer) is(code Ydb.StatusIds_StatusCode) bool {
	return a.operation.GetReady() && a.operation.GetStatus() == code
}

// The failures that another attempt cannot mend.
var (
	finalCodes    = []codes.Code{codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument, codes.Unimplemented}
	finalStatuses = []Ydb.StatusIds_StatusCode{
		Ydb.StatusIds_BAD_REQUEST, Ydb.StatusIds_UNAUTHORIZED, Ydb.StatusIds_SCHEME_ERROR, Ydb.StatusIds_GENERIC_ERROR,
		Ydb.StatusIds_PRECONDITION_FAILED, Ydb.StatusIds_ALREADY_EXISTS, Ydb.StatusIds_NOT_FOUND, Ydb.StatusIds_UNSUPPORTED,
	}
)

// cause is nil for an operation that has succeeded.
func (a answer) cause(doing string) error {
	switch {
	case a.err != nil:
		return fmt.Errorf("%s: %w", doing, a.err)
	case a.pending():
		return fmt.Errorf("%s: YDB has no answer yet", doing)
	case a.is(Ydb.StatusIds_SUCCESS):
		return nil
	}
	return fmt.Errorf("%s: YDB answered %s", doing, strings.Join(append([]string{a.operation.GetStatus().String()}, messages(a.operation.GetIssues())...), ": "))
}

// failure is the cause, as a refusal if it is final.
func (a answer) failure(doing string) error {
	if slices.Contains(finalCodes, status.Code(a.err)) || slices.ContainsFunc(finalStatuses, a.is) {
		return &provision.Refusal{Cause: a.cause(doing)}
	}
	return a.cause(doing)
}

func (a answer) read(doing string, result proto.Message) error {
	if err := a.failure(doing); err != nil {
		return err
	}
	if err := a.operation.GetResult().UnmarshalTo(result); err != nil {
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
