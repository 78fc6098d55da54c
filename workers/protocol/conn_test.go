package protocol

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	v1 "github.com/roost/roost/proto/roost/v1"
)

const testTimeout = time.Minute

func socketPair(t *testing.T) (ServerConn, WorkerConn) {
	t.Helper()
	accepted := make(chan ServerConn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			accepted <- ServerSocket(conn)
		}
	}))
	t.Cleanup(server.Close)
	conn, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // Dial does
	if err != nil {
		t.Fatal(err)
	}
	return <-accepted, WorkerSocket(conn)
}

func TestBothTransportsDeliverInOrderUpToTheClose(t *testing.T) {
	pairs := map[string]func(*testing.T) (ServerConn, WorkerConn){
		"pipe":      func(*testing.T) (ServerConn, WorkerConn) { return Pipe() },
		"websocket": socketPair,
	}
	for name, pair := range pairs {
		for _, reason := range []CloseReason{Refused, Finished} {
			t.Run(fmt.Sprint(name, "/", reason), func(t *testing.T) {
				server, worker := pair(t)
				checkDelivery(t, server, worker, reason)
			})
		}
	}
}

func checkDelivery(t *testing.T, server ServerConn, worker WorkerConn, reason CloseReason) {
	t.Helper()
	const count = 1000
	var sending sync.WaitGroup
	defer sending.Wait()
	defer worker.Close(Aborted)
	sending.Go(func() {
		defer server.Close(reason)
		for number := range uint64(count) {
			if err := server.Send(t.Context(), &v1.LinkDown{Message: &v1.LinkDown_Heartbeat{Heartbeat: number}}, testTimeout); err != nil {
				t.Error(err)
				return
			}
		}
	})
	if first, err := worker.Receive(t.Context(), testTimeout); err != nil || first.GetHeartbeat() != 0 {
		t.Fatal(first, err)
	}
	next := uint64(1)
	err := worker.Dispatch(t.Context(), testTimeout, func(down *v1.LinkDown) {
		if down.GetHeartbeat() != next {
			t.Errorf("got message %d, want %d", down.GetHeartbeat(), next)
		}
		next++
	})
	if next != count || err == nil || errors.Is(err, ErrFinished) != (reason == Finished) {
		t.Errorf("ended after %d messages with %v", next, err)
	}
	if worker.Send(t.Context(), &v1.LinkUp{}, testTimeout) == nil {
		t.Error("a closed connection takes a message")
	}
}
