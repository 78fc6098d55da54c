package respond

import (
	"time"

	"github.com/nats-io/nats.go"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Meter hears of each NATS request as it is answered. The code is unspecified for a success. It may be nil.
type Meter func(subject string, arrived time.Time, code v1.Error_Code)

// Replier returns what answers a request that has just arrived. That does not keep the request's body.
func (m Meter) Replier(conn *nats.Conn, request *nats.Msg) func(Reply) {
	subject, inbox, arrived := request.Subject, request.Reply, time.Now()
	return func(reply Reply) {
		if m != nil {
			m(subject, arrived, reply.Code)
		}
		reply.ToNATS(conn, inbox)
	}
}
