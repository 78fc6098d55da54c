package query

import (
	"fmt"
	"net/http"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/respond"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	maxWatchers = 4096
	// A watcher that has caught up rests this long for each that is open, so that together they wake
	// a bounded number of times a second. A lone change still goes out at once.
	restEach = 400 * time.Microsecond
	maxRest  = 100 * time.Millisecond
)

// watch streams changes as server-sent events. A watcher reads the window at its
// own pace, so a slow one costs no memory and holds nobody up.
func (s *Service) watch(w http.ResponseWriter, r *http.Request, q question) {
	q.current = func() error { return s.Store.Current(r.Context()) }
	wanted, err := s.readStretch(q)
	var page projections.ChangePage
	if err == nil {
		page, err = s.Store.Changes(wanted.after, wanted.filter, wanted.limit)
	}
	if err == nil && !s.watchers.Take(q.caller.Tenant(), 1) {
		err = apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d watches are open, of at most %d", s.watchers.Used(), maxWatchers)
	}
	if err != nil {
		respond.Failure(codec.JSON, err).ToHTTP(w)
		return
	}

	defer s.watchers.Give(q.caller.Tenant(), 1)
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		return
	}
	stream := eventStream{w: w, patience: s.WatchKeepalive, told: wanted.after}
	keepalive := time.NewTicker(s.WatchKeepalive)
	defer keepalive.Stop()
	caughtUp := false
	for open := stream.write(fmt.Appendf(nil, ": after %d\n\n", wanted.after)); open && stream.send(page.Changes); {
		if caughtUp {
			time.Sleep(min(time.Duration(s.watchers.Used())*restEach, maxRest))
		}
		select {
		case <-r.Context().Done():
			return
		case <-s.stopping:
			return
		case <-keepalive.C:
			open = stream.bookmark(page.Through) && s.mayGoOn(wanted, &stream)
		case <-s.Store.Passed(page.Through):
		}
		head := s.Store.Head().Position
		if page, err = s.Store.Changes(page.Through, wanted.filter, wanted.limit); err != nil {
			stream.fail(err)
			return
		}
		caughtUp = page.Through >= head
	}
}

// mayGoOn ends a watch on a server that is cut off, whose keepalives would say that nothing happens.
func (s *Service) mayGoOn(wanted stretch, stream *eventStream) bool {
	if wanted.stale || s.InTouch == nil || s.InTouch() {
		return true
	}
	stream.fail(apierr.New(v1.Error_UNAVAILABLE, "this server has lost touch with its cluster; go on from the last id at another"))
	return false
}

// eventStream's methods report whether the watcher is still there.
type eventStream struct {
	w        http.ResponseWriter
	patience time.Duration
	// told is the last id that was sent.
	told uint64
}

func (e *eventStream) send(changes []projections.Change) bool {
	size := 0
	for _, change := range changes {
		size += 2 * len(change.Wire) // about that of its JSON
	}
	text := make([]byte, 0, size)
	for _, change := range changes {
		var err error
		text, err = codec.AppendJSON(fmt.Appendf(text, "id: %d\ndata: ", change.Position), (*v1.Change)(nil).ProtoReflect().Descriptor(), change.Wire)
		if err != nil {
			e.fail(err)
			return false
		}
		text, e.told = append(text, "\n\n"...), change.Position
	}
	return len(text) == 0 || e.write(text)
}

// bookmark moves a filtered watcher's id past what it did not ask for, so that
// it can still resume when its last change has left the window.
func (e *eventStream) bookmark(position uint64) bool {
	if position == e.told {
		return e.write([]byte(": keepalive\n\n"))
	}
	e.told = position
	return e.write(fmt.Appendf(nil, "id: %d\n\n", position))
}

func (e *eventStream) fail(err error) {
	e.write(fmt.Appendf(nil, "event: error\ndata: %s\n\n", codec.JSON.EncodeError(apierr.From(err))))
}

func (e *eventStream) write(text []byte) bool {
	controller := http.NewResponseController(e.w)
	if controller.SetWriteDeadline(time.Now().Add(e.patience)) != nil {
		return false
	}
	_, err := e.w.Write(text)
	return err == nil && controller.Flush() == nil
}
