// Package query answers get, list, history and changes over NATS and HTTP, and
// streams watches. Each is answered only as far as its caller may read.
package query

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/syntax/selector"
)

// Config says what to serve.
type Config struct {
	Store *projections.Store
	// WatchKeepalive is how often a quiet watch is written to, and how long a
	// watcher may take to accept a write.
	WatchKeepalive time.Duration
	// InTouch reports whether the views still hear of new commits. It may be nil.
	InTouch func() bool
	// WakeCheck is the one that the fold of applications has.
	WakeCheck views.WakeCheck
}

// Service answers queries from the views.
type Service struct {
	Config
	watchers *access.Shares
	// unsent counts the bytes that HTTP callers have yet to accept.
	unsent *access.Shares
	// encoding has an element for each watch that is reading a page, which unsent does not count yet.
	encoding chan struct{}
	stopping chan struct{}
}

// New returns a service over the views.
func New(config Config) *Service {
	return &Service{
		Config: config, watchers: access.NewShares(maxWatchers, access.Generous), stopping: make(chan struct{}),
		unsent: access.NewShares(maxUnsent, access.Even), encoding: make(chan struct{}, maxEncoding),
	}
}

// EndWatches ends every open watch, so that the HTTP server can stop. Call it once.
func (s *Service) EndWatches() { close(s.stopping) }

// query is a request to read, whichever transport it came over.
type query struct {
	caller access.Caller
	tenant string
	kind   kinds.Kind
	verb   subjects.Verb
	decode func(proto.Message, *apierr.Faults) error
	// current waits until the views have all that was acknowledged before the query came.
	current func() error
}

// answer is a message in wire form.
type answer struct {
	descriptor protoreflect.MessageDescriptor
	wire       []byte
}

var changeList = (*v1.ChangeList)(nil).ProtoReflect().Descriptor()

func (s *Service) reply(ctx context.Context, q query, format codec.Format) respond.Reply {
	q.current = func() error { return s.Store.Current(ctx) }
	a, err := s.answer(ctx, q)
	if err != nil {
		return respond.Failure(format, err)
	}
	body, err := format.Encode(a.descriptor, a.wire)
	if err != nil {
		return respond.Failure(format, err)
	}
	return respond.Reply{Format: format, Body: body}
}

func (s *Service) answer(ctx context.Context, q query) (answer, error) {
	switch {
	case q.kind == "":
		return s.changes(q)
	case q.verb == subjects.Get:
		return s.get(ctx, q)
	case q.verb == subjects.List:
		return s.list(q)
	case q.verb == subjects.History:
		return s.history(ctx, q)
	case q.verb == subjects.Components && q.kind == kinds.Application:
		return s.components(q)
	}
	known := []string{string(subjects.Get), string(subjects.List), string(subjects.History)}
	if q.kind == kinds.Application {
		known = append(known, string(subjects.Components))
	}
	return answer{}, apierr.New(v1.Error_INVALID_ARGUMENT, "unknown query %s; %s",
		apierr.Quote(string(q.verb)), apierr.Suggest(string(q.verb), known))
}

// read decodes the request and returns its violations together with those that check finds.
func (q query) read(request proto.Message, check func(*apierr.Faults)) error {
	var violations apierr.Faults
	if err := q.decode(request, &violations); err != nil {
		return err
	}
	check(&violations)
	if r, ok := request.(interface{ GetStale() bool }); violations.Err() != nil || ok && r.GetStale() {
		return violations.Err()
	}
	return q.current()
}

// authorize refuses a caller who may not read ref. For a query of the past, it also returns the position up to which
// the caller sees nothing, since what happened until then was in an earlier tenant of the same name.
func (s *Service) authorize(q query, ref kinds.Ref) (visibleAfter uint64, _ error) {
	err := access.Check(s.Store, q.caller, access.Read, ref)
	if err != nil || q.caller.IsAdmin() || q.verb == subjects.Get || q.verb == subjects.List {
		return 0, err
	}
	return s.Store.LastDeletion(kinds.Tenant.Ref("", q.caller.Tenant()))
}

// ownTenant has a query across tenants mean the caller's, if it has one.
func (q query) ownTenant() string {
	if q.kind != "" && q.kind.Global() {
		return q.tenant
	}
	return cmp.Or(q.tenant, q.caller.Tenant())
}

func (q query) checkRef(name string, violations *apierr.Faults) kinds.Ref {
	violations.Check("tenant", q.kind.CheckTenant(q.tenant))
	violations.Check("name", q.kind.CheckName(name))
	return q.kind.Ref(q.tenant, name)
}

func checkPageSize(size int32, violations *apierr.Faults) int {
	if size < 0 {
		violations.Add("pageSize", "must not be negative")
	}
	return int(size)
}

func (s *Service) get(ctx context.Context, q query) (answer, error) {
	var (
		request v1.GetRequest
		ref     kinds.Ref
	)
	if err := q.read(&request, func(violations *apierr.Faults) { ref = q.checkRef(request.GetName(), violations) }); err != nil {
		return answer{}, err
	}
	if _, err := s.authorize(q, ref); err != nil {
		return answer{}, err
	}
	if request.GetAt() != "" {
		return s.getPast(ctx, q, ref, request.GetAt())
	}
	wire, err := s.Store.Get(ref)
	return answer{q.kind.ObjectType().Descriptor(), wire}, err
}

func (s *Service) list(q query) (answer, error) {
	var (
		request v1.ListRequest
		paging  projections.Paging
	)
	filter := projections.ListFilter{Kind: q.kind, Tenant: q.ownTenant()}
	err := q.read(&request, func(violations *apierr.Faults) {
		if q.tenant != "" {
			violations.Check("tenant", q.kind.CheckTenant(q.tenant))
		}
		paging = projections.Paging{Size: checkPageSize(request.GetPageSize(), violations), Token: request.GetPageToken()}
		var err error
		filter.NamePrefix = request.GetNamePrefix()
		filter.Labels, err = selector.Parse(request.GetLabelSelector())
		violations.Check("labelSelector", err)
		if states := q.kind.States(); request.GetState() != "" && states == nil {
			violations.Add("state", "a %s has no state", q.kind)
		} else if request.GetState() != "" {
			filter.State, err = codec.ParseWord(request.GetState(), states)
			violations.Check("state", err)
		}
	})
	if err == nil {
		_, err = s.authorize(q, q.kind.Ref(filter.Tenant, ""))
	}
	if err != nil {
		return answer{}, err
	}
	page, err := s.Store.List(filter, paging)
	return answer{q.kind.ListType().Descriptor(), codec.ListWire(page.Items, page.NextToken, page.Position)}, err
}

func (s *Service) history(ctx context.Context, q query) (answer, error) {
	var (
		request v1.HistoryRequest
		ref     kinds.Ref
		paging  projections.Paging
	)
	err := q.read(&request, func(violations *apierr.Faults) {
		ref = q.checkRef(request.GetName(), violations)
		paging = projections.Paging{Size: checkPageSize(request.GetPageSize(), violations), Token: request.GetPageToken()}
	})
	var visibleAfter uint64
	if err == nil {
		visibleAfter, err = s.authorize(q, ref)
	}
	if err != nil {
		return answer{}, err
	}
	if last := request.GetLast(); last > 0 {
		page, err := s.Store.RecentHistory(ctx, ref, visibleAfter, int(last))
		return answer{changeList, codec.ListWire(page.Items, "", page.Position)}, err
	}
	page, err := s.Store.History(ctx, ref, visibleAfter, paging)
	return answer{changeList, codec.ListWire(page.Items, page.NextToken, page.Position)}, err
}

// changeRange is the part of the changes that a query or a watch asks for.
type changeRange struct {
	after  uint64
	filter projections.ChangeFilter
	limit  int
	stale  bool
}

func (s *Service) readChangeRange(q query) (changeRange, error) {
	var (
		request v1.ChangesRequest
		wanted  changeRange
	)
	err := q.read(&request, func(violations *apierr.Faults) {
		wanted.limit, wanted.stale = checkPageSize(request.GetPageSize(), violations), request.GetStale()
		wanted.filter = projections.ChangeFilter{Tenant: q.ownTenant(), Name: request.GetName()}
		if q.tenant != "" {
			violations.Check("tenant", names.Check(q.tenant))
		}
		if request.GetKind() != "" {
			var err error
			if wanted.filter.Kind, err = kinds.Parse(request.GetKind()); err != nil {
				violations.Add("kind", "%s", apierr.From(err).GetMessage())
			}
		}
	})
	wanted.after = request.GetAfter()
	if request.After == nil {
		wanted.after = s.Store.Head().Position
	}
	if err != nil {
		return wanted, err
	}
	visibleAfter, err := s.authorize(q, kinds.Ref{Tenant: wanted.filter.Tenant})
	wanted.after = max(wanted.after, visibleAfter)
	return wanted, err
}

func (s *Service) changes(q query) (answer, error) {
	wanted, err := s.readChangeRange(q)
	if err != nil {
		return answer{}, err
	}
	page, err := s.Store.Changes(wanted.after, wanted.filter, wanted.limit)
	items := make([][]byte, len(page.Changes))
	for i, change := range page.Changes {
		items[i] = change.Wire
	}
	return answer{changeList, codec.ListWire(items, "", page.Through)}, err
}
