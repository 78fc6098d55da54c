package workers

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol"
)

const linkTimeout = 90 * time.Second

// So it goes for the last server of a cluster that is stopped all at once.
func TestADrainedWorkerEndsThoughItsServerHasGone(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := drainingServer(t, func(try int64) bool { return try == 1 })
	runUntilDrained(ctx, t, server, stop)
}

func TestAWorkerThatIsStoppedBetweenTriesFindsItsServerBack(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := drainingServer(t, func(try int64) bool {
		stop()
		return try == 2
	})
	runUntilDrained(ctx, t, server, func() {})
}

// drainingServer welcomes the tries to join that admits names, counted from 1, and drains a worker as soon as it asks.
func drainingServer(t *testing.T, admits func(try int64) bool) (url string) {
	t.Helper()
	var tries atomic.Int64
	var drained atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != protocol.Root+"w" || !admits(tries.Add(1)) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		conn := protocol.ServerSocket(socket)
		defer conn.Close(protocol.Aborted)
		welcome := &v1.LinkWelcome{Lease: durationpb.New(time.Hour)}
		for up := new(v1.LinkUp); err == nil && !up.GetLeft(); {
			up, err = conn.Receive(t.Context(), linkTimeout)
			if up.GetHello() != nil {
				err = conn.Send(t.Context(), &v1.LinkDown{Message: &v1.LinkDown_Welcome{Welcome: welcome}}, linkTimeout)
			} else if up.GetLeaving() {
				drained.Store(true)
				err = conn.Send(t.Context(), &v1.LinkDown{Message: &v1.LinkDown_Drained{Drained: true}}, linkTimeout)
			}
		}
		if err != nil {
			t.Error("the worker never got as far as its last word: ", err)
		}
	}))
	t.Cleanup(func() {
		server.Close()
		if !drained.Load() {
			t.Error("the worker ended without being drained")
		}
	})
	return server.URL
}

// runUntilDrained runs a worker, which must end without an error once ctx has.
func runUntilDrained(ctx context.Context, t *testing.T, serverURL string, joined func()) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	config := RemoteConfig{
		Name: "w", Dir: t.TempDir(), ServerURL: serverURL, Listener: listener, ShutdownTimeout: time.Hour,
		Logger: zap.NewNop(), Metrics: prometheus.NewRegistry(),
		Joined: func(string) error { joined(); return nil },
	}
	config.Bind(pflag.NewFlagSet("", pflag.ContinueOnError), "label")
	ended := make(chan error, 1)
	go func() { ended <- RunRemote(ctx, config) }()
	select {
	case err := <-ended:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(linkTimeout):
		t.Error("it is still waiting to be heard")
	}
}
