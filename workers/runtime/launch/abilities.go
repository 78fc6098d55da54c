package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/roost/roost/proto/syntax/quantity"
)

// Freeze pauses the program where it is. It does nothing to one that an IDE runs. It must not overlap with Stop.
func (r *Run) Freeze() error {
	if r.can.freezer == nil {
		return nil
	}
	return r.can.freezer.Freeze()
}

// Thaw undoes Freeze.
func (r *Run) Thaw() {
	if r.can.freezer != nil {
		r.can.freezer.Thaw()
	}
}

// Checkpoint saves a sandbox's memory into an empty directory and calls finish, after which the run must be
// stopped. After an error it is frozen, unless it has exited.
func (r *Run) Checkpoint(ctx context.Context, dir string, finish func() error) error {
	if r.can.checkpointer == nil {
		return errors.ErrUnsupported
	}
	return r.can.checkpointer.Checkpoint(ctx, dir, finish)
}

// CheckpointAside saves a frozen sandbox's memory into an empty directory, and calls finish before the program can
// have run again. The sandbox lives on, frozen, unless it has exited.
func (r *Run) CheckpointAside(ctx context.Context, dir string, finish func() error) error {
	if r.can.checkpointer == nil {
		return errors.ErrUnsupported
	}
	return r.can.checkpointer.CheckpointAside(ctx, dir, finish)
}

// Reclaim makes an adopted sandbox one that can be served and saved again, and leaves it frozen.
func (r *Run) Reclaim(ctx context.Context) error {
	switch {
	case r.can.checkpointer == nil:
		return errors.ErrUnsupported
	case r.HasExited():
		return errors.New("it has exited")
	case r.Severed() != "":
		return errors.New("it has lost " + r.Severed())
	}
	return r.can.checkpointer.reclaim(ctx, r)
}

// MemoryBytes is about the size that a checkpoint would have, or 0 if the program can have none.
func (r *Run) MemoryBytes() int64 {
	if r.can.checkpointer == nil {
		return 0
	}
	return r.can.checkpointer.MemoryBytes()
}

// MovedDatabase names an SQLite database that a restored sandbox can no longer write safely, or is empty.
func (r *Run) MovedDatabase() string {
	if r.can.checkpointer == nil {
		return ""
	}
	return r.can.checkpointer.MovedDatabase()
}

// Dial connects to an address as the program sees it. For a sandbox the host is ignored and the port is the
// sandbox's own, so that neither a spec nor a redirect can aim the worker at anything else.
func (r *Run) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if r.can.dialer == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	_, text, _ := net.SplitHostPort(address) // an error leaves the port empty, which fails below
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%q has no port number", address)
	}
	return r.can.dialer.Dial(ctx, uint16(port))
}

// Pids are those of the program's processes on the worker. Any goroutine may call it.
func (r *Run) Pids() []int {
	if r.can.killer == nil {
		return nil
	}
	return r.can.killer.Pids()
}

// KillForDisk kills a program that is filling the worker's disk, and has its Exit say so. Any goroutine may call it.
func (r *Run) KillForDisk() {
	if r.can.killer != nil {
		r.filledDisk.Store(true)
		r.can.killer.Kill()
	}
}

// DiskLimit is how many bytes the program may keep in its data directory, or 0 for no limit.
func (r *Run) DiskLimit() int64 {
	if !r.Sandboxed() {
		return 0
	}
	limit, _ := quantity.Bytes(r.input.limits().GetDisk()) // the server has validated it
	return limit
}

// Strays is how many processes the program left behind. Call it after Stop.
func (r *Run) Strays() int {
	if r.can.strayCounter == nil {
		return 0
	}
	return r.can.strayCounter.Strays()
}

// Restarted gets a value when an IDE has started the program again. It is nil for other execution types.
func (r *Run) Restarted() <-chan struct{} {
	if r.can.restarter == nil {
		return nil
	}
	return r.can.restarter.Restarted()
}
