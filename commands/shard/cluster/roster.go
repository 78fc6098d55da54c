package cluster

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// roster is what this server has heard of all, itself included. It says whom to ask, and is never the proof of anything.
type roster struct {
	settings Settings
	// opened is closed once a writer has said that the cluster is open.
	opened chan struct{}

	mu    sync.Mutex
	heard map[string]*v1.ServerStatus
	// heardAt has the monotonic reading, which a status lacks, so a jump of the wall clock makes no server look silent.
	heardAt  map[string]time.Time
	retiring map[string]bool
	// office is nil while there is no writer, and changed is closed when there is a new one.
	office  *office
	changed chan struct{}
	// These are of the writer that was last heard.
	epoch, position uint64
	touched         time.Time
}

type office struct {
	commands.Office
	lasting context.Context
	end     context.CancelFunc
}

func newRoster(settings Settings) *roster {
	return &roster{
		settings: settings, opened: make(chan struct{}), changed: make(chan struct{}),
		heard: map[string]*v1.ServerStatus{}, heardAt: map[string]time.Time{}, retiring: map[string]bool{},
	}
}

func (r *roster) note(beat *v1.PeerBeat) {
	status, epoch := beat.GetStatus(), beat.GetEpoch()
	status.HeardTime = timestamppb.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard[status.GetName()], r.retiring[status.GetName()] = status, beat.GetRetiring()
	r.heardAt[status.GetName()] = time.Now()
	if r.office != nil && (epoch > r.office.Epoch || epoch != r.office.Epoch && status.GetName() == r.office.Server) {
		r.vacate()
	}
	if epoch == 0 || epoch < r.epoch {
		return
	}
	r.epoch, r.position, r.touched = epoch, status.GetPosition(), time.Now()
	if r.office == nil {
		lasting, end := context.WithCancel(context.Background())
		r.office = &office{commands.Office{Server: status.GetName(), Epoch: epoch, Over: lasting.Done()}, lasting, end}
		close(r.changed)
		r.changed = make(chan struct{})
	}
	if beat.GetOpened() && !waits.IsClosed(r.opened) {
		close(r.opened)
	}
}

// vacate needs r.mu.
func (r *roster) vacate() {
	r.office.end()
	r.office = nil
}

// expire forgets another server as the writer once it has been silent for so long that NATS may replace it.
func (r *roster) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.office != nil && r.office.Server != r.settings.Own.Name && time.Since(r.touched) > r.settings.ElectionTimeout {
		r.vacate()
	}
}

// writer returns nil while there is none.
func (r *roster) writer() *office {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.office
}

func (r *roster) await(ctx context.Context, after uint64) (*office, error) {
	for {
		r.mu.Lock()
		current, changed := r.office, r.changed
		r.mu.Unlock()
		if current != nil && current.Epoch > after {
			return current, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, errNoWriter
		}
	}
}

func (r *roster) awaitWriter(ctx context.Context, after uint64) (commands.Office, error) {
	current, err := r.await(ctx, after)
	if err != nil {
		return commands.Office{}, err
	}
	return current.Office, nil
}

// countHeard counts the servers that could be the next writer.
func (r *roster) countHeard() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, at := range r.heardAt {
		if !r.retiring[name] && time.Since(at) <= r.settings.ElectionTimeout {
			count++
		}
	}
	return count
}

// lagOf is how far a position is behind the writer's.
func (r *roster) lagOf(position uint64) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position - min(r.position, position)
}

// IsOpen reports whether the cluster has been heard to be open for callers.
func (m *Member) IsOpen() bool { return waits.IsClosed(m.roster.opened) }

// AwaitOpened returns once the cluster has been heard to be open for callers, or ctx ends.
func (m *Member) AwaitOpened(ctx context.Context) bool {
	select {
	case <-m.roster.opened:
		return true
	case <-ctx.Done():
		return false
	}
}

// OutOfTouch is how long ago a writer was last heard.
func (m *Member) OutOfTouch() time.Duration {
	m.roster.mu.Lock()
	defer m.roster.mu.Unlock()
	return time.Since(m.roster.touched)
}

// Status has the servers and the writer.
func (m *Member) Status() *v1.Status {
	r := m.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	status := &v1.Status{}
	if r.office != nil {
		status.Writer, status.Epoch = r.office.Server, r.office.Epoch
	}
	for _, server := range r.settings.Servers {
		heard := &v1.ServerStatus{Name: server.Name}
		proto.Merge(heard, r.heard[server.Name])
		switch {
		case time.Since(r.heardAt[server.Name]) > r.settings.ElectionTimeout:
			heard.Role = v1.ServerStatus_UNREACHABLE
		case server.Name == status.GetWriter():
			heard.Role = v1.ServerStatus_WRITER
		default:
			heard.Role = v1.ServerStatus_FOLLOWER
		}
		status.Servers = append(status.Servers, heard)
	}
	return status
}
