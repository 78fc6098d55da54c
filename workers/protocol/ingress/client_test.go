package ingress

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// logServer answers ServeLogs by a function.
type logServer struct {
	Ingress
	serve func(http.ResponseWriter) error
}

func (s logServer) ServeLogs(w http.ResponseWriter, _ *http.Request, _ *v1.IngressCall_Target, _ *v1.LogsRequest) error {
	return s.serve(w)
}

func TestCopyLogTellsAWholeLogFromAPartAndFromARefusal(t *testing.T) {
	whole := func(w http.ResponseWriter) error {
		_, err := io.WriteString(Flushing(w), "text")
		return err
	}
	for _, c := range []struct {
		name, key string
		serve     func(http.ResponseWriter) error
		wantText  string
		wantErr   error
	}{
		{"whole", "key", whole, "text", nil},
		{"broken off", "key", func(w http.ResponseWriter) error { _ = whole(w); panic(http.ErrAbortHandler) }, "text", io.ErrUnexpectedEOF},
		{"not yet", "key", func(http.ResponseWriter) error { return ErrNotNow }, "", ErrNotNow},
		{"wrong key", "stale", whole, "", ErrNotNow},
	} {
		worker := httptest.NewServer(Handler(logServer{serve: c.serve}, "key", http.NotFoundHandler()))
		client := NewClient(worker.Listener.Addr().String(), c.key, nil)
		var text strings.Builder
		err := client.CopyLog(t.Context(), &text, &v1.IngressCall_Target{}, &v1.LogsRequest{})
		if text.String() != c.wantText || !errors.Is(err, c.wantErr) {
			t.Errorf("%s: got %q and %v", c.name, text.String(), err)
		}
		client.Close()
		worker.Close()
	}
}
