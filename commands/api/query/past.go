package query

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
)

func parseMoment(text string) (projections.Moment, error) {
	text = strings.TrimSpace(text)
	if position, err := strconv.ParseUint(text, 10, 64); err == nil {
		return projections.Moment{Position: position}, nil
	}
	// A "+" that was not escaped in a URL arrives as a space.
	if at, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")); err == nil {
		return projections.Moment{Time: &at}, nil
	}
	return projections.Moment{}, fmt.Errorf("must be a position such as 42, or a time such as 2026-01-02T15:04:05Z, not %s", apierr.Quote(text))
}

// getPast is a get of an object as it was. The caller has been permitted to read it as it is.
func (s *Service) getPast(ctx context.Context, q query, ref kinds.Ref, at string) (answer, error) {
	moment, err := parseMoment(at)
	if err != nil {
		return answer{}, apierr.Invalid("at", "%v", err)
	}
	var visibleAfter uint64
	if !q.caller.IsAdmin() {
		if visibleAfter, err = s.Store.LastDeletion(kinds.Tenant.Ref("", q.caller.Tenant())); err != nil {
			return answer{}, err
		}
	}
	object, err := s.Store.At(ctx, ref, moment, visibleAfter)
	if err != nil {
		return answer{}, err
	}
	// An item of this name may have been in a pool that the caller has no part in.
	var refusal error
	if err := s.Store.Read(func(now views.State) {
		refusal = q.caller.May(views.State{Rows: substituted{now.Rows, object}}, access.Read, ref)
	}); err != nil {
		return answer{}, err
	}
	if refusal != nil {
		return answer{}, refusal
	}
	wire, err := codec.Marshal(object)
	return answer{q.kind.ObjectType().Descriptor(), wire}, err
}

// substituted is the views with one object as it once was.
type substituted struct {
	views.Rows
	object kinds.Object
}

func (s substituted) Get(ref kinds.Ref) kinds.Object {
	if ref == kinds.RefOf(s.object) {
		return s.object
	}
	return s.Rows.Get(ref)
}
