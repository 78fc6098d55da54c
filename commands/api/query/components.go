package query

import (
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

var (
	componentList   = (*v1.ComponentList)(nil).ProtoReflect().Descriptor()
	componentStates = []string{v1.Application_READY.String(), v1.Application_PROGRESSING.String(), v1.Application_FAILED.String()}
)

func (s *Service) components(q question) (answer, error) {
	var (
		request v1.ComponentsRequest
		ref     kinds.Ref
		paging  projections.Paging
		state   string
	)
	err := q.read(&request, func(faults *apierr.Faults) {
		ref = q.checkRef(request.GetName(), faults)
		paging = projections.Paging{Size: checkPageSize(request.GetPageSize(), faults), Token: request.GetPageToken()}
		if request.GetState() != "" {
			var err error
			state, err = codec.ParseWord(request.GetState(), componentStates)
			faults.Check("state", err)
		}
	})
	if err == nil {
		_, err = s.permit(q, ref)
	}
	if err != nil {
		return answer{}, err
	}
	page, err := s.Store.Components(ref, state, s.WakeCheck, paging)
	return answer{componentList, codec.ListWire(page.Items, page.NextToken, page.Position)}, err
}
