package launch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/roost/roost/workers/runtime/ide"
	"github.com/roost/roost/workers/runtime/process"
)

func (r *Run) startInIDE(ctx context.Context) error {
	if r.order.Spec.GetTerminal() != nil {
		return errors.New("an IDE cannot give a program a terminal")
	}
	log := r.order.Logs
	request := ide.Request{Configurations: []byte(r.order.Metadata.GetAnnotations()[ide.LaunchAnnotation]), Args: r.settled.args}
	for _, name := range r.settled.names() {
		request.Env = append(request.Env, ide.Variable{Name: name, Value: r.settled.env[name].value})
	}
	if err := errors.Join(log.Stdout.Create(), log.Stderr.Create(), r.save()); err != nil {
		return err
	}
	// An IDE that is about to answer is heard out, so that its program can be stopped.
	const lastChance = 2 * time.Second
	heard, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastChance, giveUp) })()
	started, err := r.launcher.ide.Start(heard, request, ide.Sink{
		Note: func(text string) { log.Notef("%s", text) },
		Output: func(stderr bool, text []byte) {
			if stderr {
				log.Append(&log.Stderr, text)
			} else {
				log.Append(&log.Stdout, text)
			}
		},
	})
	if err != nil {
		return errors.Join(err, os.Remove(filepath.Join(r.order.Folder, launchFile)))
	}
	r.instance, r.launch.ExecutionId, r.launch.Pid = session{started}, clean(started.ID), started.Pid()
	if err := r.save(); err != nil {
		log.Notef("a worker that restarts will not be able to stop this session: %v", err)
	}
	return nil
}

// Restarted gets a value when an IDE has started the program again. It is nil for other types.
func (r *Run) Restarted() <-chan struct{} {
	if s, ok := r.instance.(session); ok {
		return s.Restarted()
	}
	return nil
}

// Pid is that of the program's newest process, or 0.
func (r *Run) Pid() int32 {
	if s, ok := r.instance.(session); ok {
		return s.Pid()
	}
	return r.launch.GetPid()
}

type session struct{ *ide.Session }

func (s session) Exit() process.Exit {
	exit := s.Session.Exit()
	return process.Exit{Time: exit.Time, Code: exit.Code}
}

// Stop has no way to hurry, since the protocol has one kind of stop.
func (s session) Stop(ctx context.Context, _ process.Stop) (bool, error) {
	s.Session.Stop(context.WithoutCancel(ctx))
	return false, s.Session.Exit().Lost
}

// orphan is an earlier worker's session. It can only be ended, since what the IDE
// has said of it meanwhile is lost.
type orphan struct {
	client *ide.Client
	id     string
}

func (orphan) Exited() <-chan struct{} { return nil }
func (orphan) Exit() process.Exit      { return process.Exit{Time: time.Now()} }

func (o orphan) Stop(ctx context.Context, _ process.Stop) (bool, error) {
	_, err := o.client.End(context.WithoutCancel(ctx), o.id)
	return false, err
}
