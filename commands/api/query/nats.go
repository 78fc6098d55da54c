package query

import (
	"context"
	"strings"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Bounds on one account's queries over NATS.
const (
	maxRunning = 16
	// The queue is counted in units of a small request, so that it also bounds memory.
	maxQueued = 8192
	queueUnit = 8 << 10
)

// ServeNATS answers the queries of one account, until its connection closes.
func (s *Service) ServeNATS(ctx context.Context, conn *nats.Conn, caller access.Caller, meter respond.Meter) error {
	queued, running := semaphore.NewWeighted(maxQueued), semaphore.NewWeighted(maxRunning)
	_, err := conn.Subscribe(subjects.QueryRoot+">", func(message *nats.Msg) {
		format, reply := respond.FormatOf(message), meter.Replier(conn, message)
		q, err := parseSubject(message.Subject)
		q.caller = caller
		weight := int64(1 + len(message.Data)/queueUnit)
		if err == nil && !queued.TryAcquire(weight) {
			err = apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d queries are waiting; try again later", maxQueued)
		}
		if err != nil {
			reply(respond.Failure(format, err))
			return
		}
		q.decode = func(request proto.Message, violations *apierr.Faults) error {
			return format.Decode(message.Data, request, violations)
		}
		go func() {
			defer queued.Release(weight)
			if running.Acquire(ctx, 1) == nil {
				defer running.Release(1)
				reply(s.reply(ctx, q, format))
			}
		}()
	})
	return err
}

func parseSubject(subject string) (query, error) {
	words := strings.Split(strings.TrimPrefix(subject, subjects.QueryRoot), ".")
	q := query{tenant: subjects.TenantOf(words[0]), verb: subjects.Verb(words[len(words)-1])}
	switch {
	case len(words) == 2 && q.verb == subjects.Changes:
		return q, nil
	case len(words) == 3:
		var err error
		q.kind, err = kinds.Parse(words[1])
		return q, err
	}
	return q, apierr.New(v1.Error_INVALID_ARGUMENT,
		"%s is not a query: use roost.query.<tenant>.<kind>.get|list|history or roost.query.<tenant>.changes", apierr.Quote(subject))
}
