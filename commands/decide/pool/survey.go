package pool

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func surveyClaim(kinds.Ref, *v1.SurveyPoolRequest) decision.Claim {
	return decision.Claim{Survey: true}
}

// survey logs nothing. It is a command because only the writer has the queues.
func survey(p *plan, _ *v1.Pool, _ *v1.SurveyPoolRequest) error {
	reply := &v1.PoolReply{Queue: &v1.PoolReply_Queue{Length: uint32(p.Place.Ahead)}}
	for _, waiter := range p.Place.Waiters {
		reply.Waiters = append(reply.Waiters, &v1.PoolWaiter{Owner: waiter.Who, Phase: waiter.What, RequestId: waiter.Ticket, Waited: durationpb.New(waiter.Waited)})
	}
	p.Details = reply
	return nil
}
