package link

import (
	"bytes"
	"context"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// KeepLogs implements host.Server.
func (s *Server) KeepLogs(ctx context.Context, actor kinds.Ref, uid string, logs *v1.KeptLogs) error {
	wire, err := proto.Marshal(logs)
	if err != nil {
		return err
	}
	return persist(ctx, func() error {
		return s.call(ctx, http.MethodPut, pathOf(actor)+"/"+uid+"/logs", bytes.NewReader(wire), &v1.ErrorReply{})
	})
}
