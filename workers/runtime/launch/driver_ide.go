package launch

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/roost/roost/workers/runtime/ide"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/process"
)

// lateAnswerTimeout is how long a cancelled start still waits for the IDE. Only its answer names the session, and
// without that the program could not be stopped.
const lateAnswerTimeout = 2 * time.Second

// ideDriver has an IDE run programs, under its debugger.
type ideDriver struct{ client *ide.Client }

func (ideDriver) isolation() isolation { return onHost{} }
func (ideDriver) allowsFallback() bool { return true }

func (d ideDriver) start(ctx context.Context, r *Run) (instance, error) {
	if r.input.Spec.GetTerminal() != nil {
		return nil, errors.New("an IDE cannot give a program a terminal")
	}
	log := r.input.Logs
	request := ide.Request{Configurations: []byte(r.input.Metadata.GetAnnotations()[ide.LaunchAnnotation]), Args: r.resolved.args}
	for _, name := range r.resolved.names() {
		request.Env = append(request.Env, ide.Variable{Name: name, Value: r.resolved.env[name].value})
	}
	if err := errors.Join(log.Stdout.Create(), log.Stderr.Create(), r.saveLaunch()); err != nil {
		return nil, err
	}

	answerCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lateAnswerTimeout, cancel) })
	defer stop()
	session, err := d.client.Start(answerCtx, request, sinkTo(log))
	if err != nil {
		return nil, errors.Join(err, os.Remove(r.file(launchFile)))
	}

	// The launch is saved again, since the session's id is all that a later worker can stop it by.
	program := ideInstance{session}
	r.launch.ExecutionId, r.launch.Pid = program.identity()
	if err := r.saveLaunch(); err != nil {
		log.Notef("a worker that restarts will not be able to stop this session: %v", err)
	}
	return program, nil
}

func sinkTo(log *logs.Set) ide.Sink {
	return ide.Sink{
		Note: func(text string) { log.Notef("%s", text) },
		Output: func(stderr bool, text []byte) {
			if stderr {
				log.Append(&log.Stderr, text)
			} else {
				log.Append(&log.Stdout, text)
			}
		},
	}
}

func (d ideDriver) adopt(r *Run) (instance, error) {
	if r.launch.GetExecutionId() == "" {
		return nil, errors.New("the worker stopped before the IDE had answered, so the IDE may be running it")
	}
	r.severed = "its connection to the IDE"
	return orphanedSession{client: d.client, id: r.launch.GetExecutionId(), pid: r.launch.GetPid()}, nil
}

type ideInstance struct{ *ide.Session }

var _ restarter = ideInstance{}

func (s ideInstance) identity() (string, int32) { return validUTF8(s.ID), s.Pid() }

func (s ideInstance) Exit() process.Exit {
	exit := s.Session.Exit()
	return process.Exit{Time: exit.Time, Code: exit.Code}
}

// Stop cannot be hurried, since the protocol has only one kind of stop.
func (s ideInstance) Stop(ctx context.Context, _ process.Stop) (bool, error) {
	s.Session.Stop(context.WithoutCancel(ctx))
	return false, s.Session.Exit().Lost
}

// orphanedSession was started by an earlier worker. It can only be stopped, since the IDE does not repeat the
// notifications that it sent in between.
type orphanedSession struct {
	client *ide.Client
	id     string
	pid    int32
}

func (o orphanedSession) identity() (string, int32) { return o.id, o.pid }
func (orphanedSession) Exited() <-chan struct{}     { return nil }
func (orphanedSession) Exit() process.Exit          { return process.Exit{Time: time.Now()} }

func (o orphanedSession) Stop(ctx context.Context, _ process.Stop) (bool, error) {
	_, err := o.client.End(context.WithoutCancel(ctx), o.id)
	return false, err
}
