package commands

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

var errWaitInterrupted = apierr.New(v1.Error_UNAVAILABLE,
	"the writer is shutting down or handing over, and the work goes on; retry with the same command id")

// maxUnanswered is how many commits the replier may be behind the writer.
const maxUnanswered = 16

// replier answers the commands of each durable batch while the writer goes on with the next. It holds back a command
// with a `wait`, and checks its goal after each later event of its object, in order.
type replier struct {
	store   *projections.Store
	finish  func(*command, result)
	commits chan committed
	expired chan *waiter
	stopped chan struct{}
	waiters map[kinds.Ref][]*waiter
}

type committed struct {
	commands []*command
	applied  []projections.Applied
}

// waiter is a command that waits for its goal.
type waiter struct {
	*command
	progress decision.Progress
	timer    *time.Timer
}

func newReplier(store *projections.Store, finish func(*command, result)) *replier {
	return &replier{
		store: store, finish: finish,
		commits: make(chan committed, maxUnanswered), expired: make(chan *waiter), stopped: make(chan struct{}),
		waiters: map[kinds.Ref][]*waiter{},
	}
}

func (r *replier) send(commands []*command, applied []projections.Applied) {
	r.commits <- committed{commands, applied}
}

// stop returns once every command has its answer.
func (r *replier) stop() {
	close(r.commits)
	<-r.stopped
}

func (r *replier) run(ctx context.Context) {
	defer close(r.stopped)
	for {
		select {
		case w := <-r.expired:
			r.end(w, w.timedOut())
		case commit, open := <-r.commits:
			if !open {
				r.endAll()
				return
			}
			for _, c := range commit.commands {
				r.answer(ctx, c)
			}
			for i := 0; i < len(commit.applied) && len(r.waiters) > 0; i++ {
				r.notifyWaiters(commit.applied[i])
			}
		}
	}
}

func (r *replier) answer(ctx context.Context, c *command) {
	if c.wait == 0 || c.rules.Goal == nil || c.result.err != nil {
		r.finish(c, c.result)
		return
	}
	w := &waiter{command: c}
	err := r.catchUp(ctx, w)
	if err != nil || w.progress.Done {
		r.finish(c, w.outcome(cmp.Or(err, w.progress.Err)))
		return
	}
	r.waiters[c.ref] = append(r.waiters[c.ref], w)
	w.timer = time.AfterFunc(c.wait, func() {
		select {
		case r.expired <- w:
		case <-r.stopped:
		}
	})
}

// catchUp checks the goal on the object as the command left it. A retried command also goes
// through what has happened since, so that it ends as the first try did.
func (r *replier) catchUp(ctx context.Context, w *waiter) error {
	after := w.result.after
	if after.Object == nil {
		after.Object = w.kind.New()
		if err := proto.Unmarshal(after.Wire, after.Object); err != nil {
			return err
		}
	}
	if w.stillOpenAfter(after) && w.repeated {
		return r.store.Retrace(ctx, after, w.stillOpenAfter)
	}
	return nil
}

func (r *replier) notifyWaiters(event projections.Applied) {
	for _, w := range slices.Clone(r.waiters[event.Ref]) {
		if event.Position > w.result.after.Position && !w.stillOpenAfter(event) {
			r.end(w, w.progress.Err)
		}
	}
}

// end answers a waiter, unless it has its answer already.
func (r *replier) end(w *waiter, err error) {
	waiters := r.waiters[w.ref]
	i := slices.Index(waiters, w)
	if i < 0 {
		return
	}
	r.waiters[w.ref] = slices.Delete(waiters, i, i+1)
	if len(r.waiters[w.ref]) == 0 {
		delete(r.waiters, w.ref)
	}
	w.timer.Stop()
	r.finish(w.command, w.outcome(err))
}

func (r *replier) endAll() {
	for _, waiters := range r.waiters {
		for _, w := range slices.Clone(waiters) {
			r.end(w, errWaitInterrupted)
		}
	}
}

// stillOpenAfter takes note of an event and reports whether the goal is still open.
func (w *waiter) stillOpenAfter(event projections.Applied) bool {
	w.result.after, w.progress = event, w.rules.Goal(event.Object, event.Deleted)
	return !w.progress.Done
}

func (w *waiter) timedOut() error {
	if w.progress.Err != nil {
		return w.progress.Err
	}
	state, _ := w.kind.Status(w.result.after.Object)
	return apierr.New(v1.Error_DEADLINE_EXCEEDED, "%s is still %s after %s; the work goes on", w.ref, state, w.wait)
}

func (w *waiter) outcome(err error) result {
	if err != nil {
		return result{after: w.result.after, err: err}
	}
	return w.result
}
