package query

import (
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

var (
	componentList   = (*v1.ComponentList)(nil).ProtoReflect().Descriptor()
	componentStates = []string{v1.Application_READY.String(), v1.Application_PROGRESSING.String(), v1.Application_FAILED.String()}
)

func (s *Service) components(q query) (answer, error) {
	var (
		request v1.ComponentsRequest
		ref     kinds.Ref
		paging  projections.Paging
		state   string
	)
	err := q.read(&request, func(violations *apierr.Faults) {
		ref = q.checkRef(request.GetName(), violations)
		paging = projections.Paging{Size: checkPageSize(request.GetPageSize(), violations), Token: request.GetPageToken()}
		if request.GetState() != "" {
			var err error
			state, err = codec.ParseWord(request.GetState(), componentStates)
			violations.Check("state", err)
		}
	})
	if err == nil {
		_, err = s.authorize(q, ref)
	}
	if err != nil {
		return answer{}, err
	}
	page, err := s.Store.ListDerived(Components(ref, state, s.WakeCheck), paging)
	return answer{componentList, codec.ListWire(page.Items, page.NextToken, page.Position)}, err
}

// Components lists an application's components as roost.v1.Component, by kind and name.
// A state that is not empty keeps only the components in it.
func Components(app kinds.Ref, state string, check views.WakeCheck) projections.DerivedList {
	begin := func(s views.State) (func(views.Entry) ([]byte, error), error) {
		if s.Get(app) == nil {
			return nil, app.NotFound()
		}
		evaluator := s.Evaluator(check)
		return func(entry views.Entry) ([]byte, error) {
			component := evaluator.Component(views.ComponentAt(entry))
			if state != "" && component.GetState().String() != state {
				return nil, nil
			}
			return codec.Marshal(component)
		}, nil
	}
	return projections.DerivedList{Kind: kinds.Application, Key: views.MembersOf(app), Filter: state, Begin: begin}
}
