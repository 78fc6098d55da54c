package fleet

import (
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (f *Fleet) keepLogs(r *http.Request) (proto.Message, error) {
	kept := &v1.KeptLogs{}
	if err := read(r, kept); err != nil {
		return nil, err
	}
	return &v1.ErrorReply{}, f.counterFor(r).KeepLogs(r.Context(), refIn(r, kinds.Actor), r.PathValue("uid"), kept)
}
