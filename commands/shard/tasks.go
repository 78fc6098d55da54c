package shard

import (
	"context"
	"slices"
	"sync"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Task is work that only the leader does. It runs once in each term, and must return when ctx ends.
//
// An error stops the server, unless ctx has ended. In a cluster UNAVAILABLE only ends the term,
// so that the next leader tries again.
type Task func(ctx context.Context, term *Term) error

type task struct {
	run Task
	// ctx ends when the task is removed.
	ctx     context.Context
	running sync.WaitGroup
}

// AddTask runs a leader task in the current term and in every later one. Remove ends the task, waits for it,
// and leaves the term as it is.
func (s *Shard) AddTask(run Task) (remove func()) {
	ctx, cancel := context.WithCancel(context.Background())
	added := &task{run: run, ctx: ctx}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tasks = append(s.tasks, added)
	if s.term != nil {
		s.term.start(added)
	}
	return func() {
		s.mu.Lock()
		s.tasks = slices.DeleteFunc(s.tasks, func(other *task) bool { return other == added })
		s.mu.Unlock()
		cancel()
		added.running.Wait()
	}
}

// start needs the shard's mutex.
func (t *Term) start(task *task) {
	task.running.Add(1)
	t.running.Go(func() {
		defer task.running.Done()
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		defer context.AfterFunc(task.ctx, cancel)()
		if err := task.run(ctx, t); err != nil && ctx.Err() == nil {
			t.taskFailed(err)
		}
	})
}

func (t *Term) taskFailed(err error) {
	switch s := t.shard; {
	case s.sole:
		// The writer goes on until Stop, since the shutdown has actors to suspend.
		s.config.Fail(err)
	case apierr.Code(err) == v1.Error_UNAVAILABLE:
		t.end(err)
	default:
		s.fail(err)
	}
}

// Defer lets a task start something that lasts for the whole term, even if the task is removed. The cleanup
// is called once the term is over and all its tasks have returned, and before the next term begins.
func (t *Term) Defer(cleanup func()) {
	t.shard.mu.Lock()
	defer t.shard.mu.Unlock()
	t.cleanups = append(t.cleanups, cleanup)
}

// windDown returns once nothing is left of a term that is over.
func (t *Term) windDown() {
	t.running.Wait()
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
