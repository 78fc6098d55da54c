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
	"github.com/roost/roost/workers/internal/link"
)

// So it goes for the last server of a cluster that is stopped all at once.
func TestADrainedWorkerEndsThoughItsServerHasGone(t *testing.T) {
	const patience = 90 * time.Second
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var joined atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != link.Root+"w" || joined.Swap(true) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.CloseNow() }()
		for up := new(v1.LinkUp); err == nil && !up.GetLeft(); {
			if err = link.Receive(t.Context(), conn, up, patience); up.GetHello() != nil {
				err = link.Send(t.Context(), conn, &v1.LinkDown{Message: &v1.LinkDown_Welcome{Welcome: &v1.LinkWelcome{Lease: durationpb.New(time.Hour)}}}, patience)
			} else if up.GetLeaving() {
				err = link.Send(t.Context(), conn, &v1.LinkDown{Message: &v1.LinkDown_Drained{Drained: true}}, patience)
			}
		}
		if err != nil {
			t.Error("the worker never got as far as its last word: ", err)
		}
	}))
	defer server.Close()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	config := RemoteConfig{
		Name: "w", Dir: t.TempDir(), ServerURL: server.URL, Listener: listener, ShutdownTimeout: time.Hour, Logger: zap.NewNop(), Metrics: prometheus.NewRegistry(),
		Joined: func(string) error { stop(); return nil },
	}
	config.Bind(pflag.NewFlagSet("", pflag.ContinueOnError), "label")
	ended := make(chan error, 1)
	go func() { ended <- RunRemote(ctx, config) }()
	select {
	case err := <-ended:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(patience):
		t.Error("it is still waiting to be heard")
	}
}
