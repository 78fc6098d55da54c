package query

import (
	"fmt"
	"net/http"
	"time"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	maxWatchers = 4096
	maxEncoding = 8
	// A watcher that has caught up rests this long for each that is open, so that together they wake
	// a bounded number of times a second. A lone change still goes out at once.
	restEach = 400 * time.Microsecond
	maxRest  = 100 * time.Millisecond
)

// watch streams changes as server-sent events. A watcher reads the window at its
// own pace, so a slow one costs one page of its tenant's share of memory.
func (s *Service) watch(w http.ResponseWriter, r *http.Request, q query) {
	q.current = func() error { return s.Store.Current(r.Context()) }
	wanted, err := s.readChangeRange(q)
	if err == nil {
		_, err = s.Store.Changes(wanted.after, projections.ChangeFilter{}, 1) // a position outside the window is refused with a status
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
	stream := eventStream{w: w, writeTimeout: s.WatchKeepalive, lastID: wanted.after}
	keepalive := time.NewTicker(s.WatchKeepalive)
	defer keepalive.Stop()
	owner, through := ownerOf(q.caller), wanted.after
	for open := stream.write(fmt.Appendf(nil, ": after %d\n\n", wanted.after)); open; {
		head := s.Store.Head().Position
		next, err := s.nextBatch(owner, through, wanted)
		if err != nil {
			stream.fail(err)
			return
		}
		through, open = next.through, stream.send(next)
		s.unsent.Give(owner, cap(next.text))
		if !open {
			return
		}
		if through >= head && through > wanted.after {
			time.Sleep(min(time.Duration(s.watchers.Used())*restEach, maxRest))
		}
		passed, retry := s.Store.Passed(through), (<-chan time.Time)(nil)
		if next.noRoom {
			passed, retry = nil, time.After(maxRest)
		}
		select {
		case <-r.Context().Done():
			return
		case <-s.stopping:
			return
		case <-keepalive.C:
			open = stream.bookmark(through) && s.mayGoOn(wanted, &stream)
		case <-passed:
		case <-retry:
		}
	}
}

// batch is a page of changes as server-sent events.
type batch struct {
	text []byte
	// last is the position of the last change in text, and through the last that was examined.
	last, through uint64
	// noRoom is set, and the batch empty, if too many bytes wait for its owner already.
	noRoom bool
}

// nextBatch counts the capacity of the batch's text as unsent. The caller gives that back.
func (s *Service) nextBatch(owner string, after uint64, wanted changeRange) (batch, error) {
	// Asked first too, so that a watcher without room does not read pages only to drop them.
	if !s.unsent.Take(owner, 1) {
		return batch{through: after, noRoom: true}, nil
	}
	s.unsent.Give(owner, 1)
	s.encoding <- struct{}{}
	defer func() { <-s.encoding }()
	page, err := s.Store.Changes(after, wanted.filter, wanted.limit)
	if err != nil {
		return batch{}, err
	}
	next, err := encode(page)
	if err == nil && !s.unsent.Take(owner, cap(next.text)) {
		return batch{through: after, noRoom: true}, nil
	}
	return next, err
}

func encode(page projections.ChangePage) (_ batch, err error) {
	size := 0
	for _, change := range page.Changes {
		size += 2 * len(change.Wire) // about that of its JSON
	}
	b := batch{text: make([]byte, 0, size), through: page.Through}
	for _, change := range page.Changes {
		b.text = fmt.Appendf(b.text, "id: %d\ndata: ", change.Position)
		b.text, err = codec.AppendJSON(b.text, (*v1.Change)(nil).ProtoReflect().Descriptor(), change.Wire)
		if err != nil {
			return batch{}, err
		}
		b.text, b.last = append(b.text, "\n\n"...), change.Position
	}
	return b, nil
}

// mayGoOn ends a watch on a server that is cut off, whose keepalives would say that nothing happens.
func (s *Service) mayGoOn(wanted changeRange, stream *eventStream) bool {
	if wanted.stale || s.InTouch == nil || s.InTouch() {
		return true
	}
	stream.fail(apierr.New(v1.Error_UNAVAILABLE, "this server has lost touch with its cluster; go on from the last id at another"))
	return false
}

// eventStream's methods report whether the watcher is still there.
type eventStream struct {
	w            http.ResponseWriter
	writeTimeout time.Duration
	// lastID is the last id that was sent.
	lastID uint64
}

func (e *eventStream) send(b batch) bool {
	if len(b.text) == 0 {
		return true
	}
	e.lastID = b.last
	return e.write(b.text)
}

// bookmark moves a filtered watcher's id past what it did not ask for, so that
// it can still resume when its last change has left the window.
func (e *eventStream) bookmark(position uint64) bool {
	if position == e.lastID {
		return e.write([]byte(": keepalive\n\n"))
	}
	e.lastID = position
	return e.write(fmt.Appendf(nil, "id: %d\n\n", position))
}

func (e *eventStream) fail(err error) {
	e.write(fmt.Appendf(nil, "event: error\ndata: %s\n\n", codec.JSON.EncodeError(apierr.From(err))))
}

func (e *eventStream) write(text []byte) bool {
	controller := http.NewResponseController(e.w)
	if controller.SetWriteDeadline(time.Now().Add(e.writeTimeout)) != nil {
		return false
	}
	_, err := e.w.Write(text)
	return err == nil && controller.Flush() == nil
}
