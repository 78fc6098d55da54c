package faults_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

// seen is what tells a change from any other that might have had its position.
type seen struct {
	position, version      uint64
	time                   time.Time
	eventType, name, cause string
	// dataLoss is set if the log tells that an actor's unsaved work is gone.
	dataLoss bool
}

func summarize(change *v1.Change) (seen, error) {
	var told interface {
		proto.Message
		GetDataLoss() string
	}
	switch change.GetType() {
	case "ActorPlaced":
		told = &v1.ActorPlaced{}
	case "ActorStarted":
		told = &v1.ActorStarted{}
	}
	s := seen{position: change.GetPosition(), version: change.GetVersion(), time: change.GetTime().AsTime(), eventType: change.GetType(), name: change.GetName(), cause: change.GetCommandId()}
	if told == nil {
		return s, nil
	}
	err := proto.Unmarshal(change.GetEvent(), told)
	s.dataLoss = told.GetDataLoss() != ""
	return s, err
}

// follower is one reader of all changes, from the first.
type follower struct {
	name string

	mu      sync.Mutex
	changes []seen
	// fault is the first that it met. It reads no further.
	fault error
}

// note reports whether to go on.
func (f *follower) note(change *v1.Change, err error) bool {
	var s seen
	if err == nil {
		s, err = summarize(change)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if next := uint64(len(f.changes) + 1); err == nil && s.position != next {
		err = fmt.Errorf("got position %d in place of %d", s.position, next)
	}
	if err != nil {
		f.fault = fmt.Errorf("%s: %w", f.name, err)
		return false
	}
	f.changes = append(f.changes, s)
	return true
}

// upTo waits for a position.
func (f *follower) upTo(w *world, position uint64) (changes []seen, fault error) {
	w.t.Helper()
	w.await(fmt.Sprint(f.name, " to reach position ", position), func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		changes, fault = f.changes[:min(uint64(len(f.changes)), position)], f.fault
		return fault != nil || uint64(len(changes)) == position
	})
	return changes, fault
}

// watch follows through the Go client, which moves from server to server as it must.
func (w *world) watch(name string, c *client.Client) *follower {
	f := &follower{name: name}
	go func() {
		for change, err := range c.Watch(w.t.Context(), "", &v1.ChangesRequest{After: new(uint64(0))}) {
			if !f.note(change, err) {
				return
			}
		}
	}()
	return f
}

// subscribe makes a durable consumer of the change stream with a stock client. Deliveries
// are at least once, and may come out of order after a failover, so it sorts them.
func (w *world) subscribe() *follower {
	w.t.Helper()
	conn, err := nats.Connect(w.cluster.URLs(0, harness.NATSURL), nats.Token(w.servers[0].Token), nats.MaxReconnects(-1), nats.PingInterval(time.Second),
		nats.ReconnectWait(100*time.Millisecond), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	must(w.t, err)
	w.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(w.t, err)
	ctx, cancel := context.WithTimeout(w.t.Context(), harness.Timeout)
	defer cancel()
	consumer, err := js.CreateConsumer(ctx, subjects.ChangeStream, jetstream.ConsumerConfig{Durable: "faults", AckWait: 2 * time.Second, MaxAckPending: -1})
	must(w.t, err)
	f, early := &follower{name: "the durable consumer"}, map[uint64]*v1.Change{}
	next, sound := uint64(1), true
	consuming, err := consumer.Consume(func(message jetstream.Msg) {
		_ = message.Ack() // then it comes again
		change, err := codec.UnmarshalChange(message.Data())
		if meta, _ := message.Metadata(); err == nil && meta.Sequence.Stream != change.GetPosition() {
			err = fmt.Errorf("sequence %d holds position %d", meta.Sequence.Stream, change.GetPosition())
		}
		if err != nil {
			sound = sound && f.note(nil, err)
		} else if change.GetPosition() >= next {
			early[change.GetPosition()] = change
		}
		for ; sound && early[next] != nil; next++ {
			sound = f.note(early[next], nil)
			delete(early, next)
		}
	}, jetstream.PullExpiry(2*time.Second), jetstream.PullHeartbeat(500*time.Millisecond))
	must(w.t, err)
	w.t.Cleanup(consuming.Stop)
	return f
}
