package client

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/waits"
)

// scriptedServer is away from down until up, and has what is waited for from ready on. All count from its start.
type scriptedServer struct {
	down, up, ready time.Duration
	// overloaded has it refuse at once while it is away, and not drop the connection.
	overloaded bool
	start      time.Time
	calls      int
}

func (s *scriptedServer) connect() *Client {
	s.start = time.Now()
	return &Client{transport: s, timeout: defaultTimeout}
}

func (s *scriptedServer) roundTrip(ctx context.Context, call call) (response, error) {
	s.calls++
	var wait time.Duration
	if request, ok := call.request.(interface{ GetWait() *durationpb.Duration }); ok {
		wait = request.GetWait().AsDuration()
	}
	for arrived := time.Now(); ; {
		switch now := time.Since(s.start); {
		case now >= s.down && now < s.up && s.overloaded:
			return refusal(v1.Error_RESOURCE_EXHAUSTED)
		case now >= s.down && now < s.up:
			return response{}, errors.New("the connection is down")
		case now >= s.ready:
			return response{}, nil
		case time.Since(arrived) >= wait && call.verb == subjects.Acquire:
			return refusal(v1.Error_RESOURCE_EXHAUSTED)
		case time.Since(arrived) >= wait:
			return refusal(v1.Error_DEADLINE_EXCEEDED)
		}
		if err := waits.Sleep(ctx, 100*time.Millisecond); err != nil {
			return response{}, err
		}
	}
}

func refusal(code v1.Error_Code) (response, error) {
	body, err := proto.Marshal(&v1.ErrorReply{Error: &v1.Error{Code: code}})
	return response{body: body, failed: true}, err
}

func (s *scriptedServer) failOver(time.Time) {}
func (s *scriptedServer) close()             {}

const never = 1000 * time.Hour

func TestAcquireWaitsForItsWholeWait(t *testing.T) {
	for name, c := range map[string]struct {
		server scriptedServer
		want   v1.Error_Code
		ends   time.Duration
	}{
		"a short outage":    {server: scriptedServer{down: 15 * time.Second, up: 35 * time.Second, ready: 5 * time.Minute}, ends: 5 * time.Minute},
		"a long outage":     {server: scriptedServer{down: time.Second, up: 50 * time.Minute, ready: time.Minute}, ends: 50 * time.Minute},
		"an overload":       {server: scriptedServer{up: time.Minute, overloaded: true}, ends: time.Minute},
		"no item":           {scriptedServer{down: time.Minute, up: 2 * time.Minute, ready: never}, v1.Error_RESOURCE_EXHAUSTED, time.Hour},
		"an endless outage": {scriptedServer{down: time.Minute, up: never, ready: never}, v1.Error_UNAVAILABLE, time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := c.server.connect().Acquire(t.Context(), "acme", &v1.AcquirePoolRequest{Name: "p", Wait: durationpb.New(time.Hour)})
			took := time.Since(c.server.start)
			if apierr.Code(err) != c.want || took < c.ends || took > c.ends+defaultTimeout || c.server.calls > 2*int(took.Seconds()) {
				t.Errorf("%s: got %v after %s and %d calls, want %s after %s", name, err, took, c.server.calls, c.want, c.ends)
			}
		})
	}
}

func TestARetriedWaitEndsWithTheServersAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := scriptedServer{down: 50 * time.Second, up: 55 * time.Second, ready: never}
		request := &v1.ResumeActorRequest{Name: "a", Wait: durationpb.New(time.Minute)}
		_, err := server.connect().ResumeActor(t.Context(), "acme", request)
		if apierr.Code(err) != v1.Error_DEADLINE_EXCEEDED || time.Since(server.start) < time.Minute || request.GetWait().AsDuration() != time.Minute {
			t.Errorf("got %v after %s, and the request is now %v", err, time.Since(server.start), request)
		}
	})
}

func TestWaitOperationOutlastsAnOutageUntilItsDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		deadline time.Duration
		want     v1.Error_Code
	}{
		"a later deadline":    {deadline: time.Hour},
		"an earlier deadline": {time.Minute, v1.Error_DEADLINE_EXCEEDED},
		"no deadline":         {want: v1.Error_UNAVAILABLE},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			if c.deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, c.deadline)
				defer cancel()
			}
			server := scriptedServer{up: 10 * time.Minute}
			if _, err := server.connect().WaitOperation(ctx, "op", nil); apierr.Code(err) != c.want {
				t.Errorf("%s: got %v, want %s", name, err, c.want)
			}
		})
	}
}
