package commands

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

// withImagesMarked returns the request with sandbox.imageByTenant as the server has it. An image that the
// object has already keeps its mark, whoever sends the command, and a new one from a tenant's token gets the mark.
func (c *command) withImagesMarked(state views.State, stamp decision.Stamp) proto.Message {
	if c.rules.Internal || len(sandboxes.WithImages(c.request)) == 0 {
		return c.request
	}
	stored := map[string]bool{}
	for _, sandbox := range sandboxes.WithImages(state.Get(stamp.Ref)) {
		stored[sandbox.GetImage()] = sandbox.GetImageByTenant()
	}
	request := proto.Clone(c.request)
	for _, sandbox := range sandboxes.WithImages(request) {
		marked, known := stored[sandbox.GetImage()]
		if !known {
			marked = stamp.ByTenant || sandbox.GetImageByTenant()
		}
		sandbox.ImageByTenant = marked
	}
	return request
}
