package control

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol/report"
)

// RunJobs follows each job of a pool to its end and reports the outcome, until ctx ends.
// A job cleans, builds or tears down one item. Messages call it a chore.
func (p Pools) RunJobs(ctx context.Context) error {
	return p.reconcileEach(ctx, scope{
		objectFor: func(event projections.Applied) (kinds.Ref, bool) {
			switch object := event.Object.(type) {
			case *v1.Item:
				return event.Ref, object.GetStatus().GetChore() != nil
			case *v1.Executable:
				name := object.GetMetadata().GetAnnotations()[v1.ItemAnnotation]
				return kinds.Item.Ref(event.Ref.Tenant, name), name != "" && (event.Deleted || object.GetStatus().GetState().Ended())
			default:
				return event.Ref, false
			}
		},
		atStart: views.State.Chores,
	}, p.followJob)
}

func (p Pools) followJob(ctx context.Context, ref kinds.Ref) (time.Time, error) {
	var (
		item *v1.Item
		run  *v1.Executable
	)
	err := p.Store.Read(func(s views.State) {
		item = s.Item(ref.Tenant, ref.Name)
		run = s.Executable(ref.Tenant, item.GetStatus().GetChore().GetExecutable())
	})
	job := item.GetStatus().GetChore()
	if err != nil || job == nil {
		return time.Time{}, err
	}
	outcome := &v1.ReportItemRequest{Name: ref.Name, Fence: item.GetStatus().GetFence()}
	deadline := job.GetDeadline().AsTime()
	switch late := !p.Store.Now().Before(deadline); {
	case job.GetExecutable() == "" && late:
		outcome.Interrupted = true // only an outage makes a job miss its deadline before it has begun
	case job.GetExecutable() == "":
		if err := p.swapActors(ctx, item); err != nil {
			outcome.Failure = apierr.From(err).GetMessage()
		}
	case run == nil:
		outcome.Failure = fmt.Sprintf("executable %q was deleted", job.GetExecutable())
	case run.GetStatus().GetState() == v1.Executable_UNKNOWN && !late:
		return deadline, nil // it may still be at work on the item
	case run.GetStatus().GetState().Ended():
		p.recordOutcome(ctx, job, run, outcome)
	case late:
		stop := &v1.StopExecutableRequest{Name: job.GetExecutable()}
		return time.Time{}, unlessGone(p.Sender.Send(ctx, ref.Tenant, kinds.Executable, subjects.Stop, stop))
	default:
		return deadline, nil
	}
	if ctx.Err() != nil {
		return time.Time{}, ctx.Err() // a shutdown is not the job's failure
	}
	outcome.Failure = report.Cause(outcome.GetFailure())
	return time.Time{}, report.Deliver(ctx, p.Sender, ref, outcome)
}

// recordOutcome fills in the report of a job whose executable has ended.
func (p Pools) recordOutcome(ctx context.Context, job *v1.Chore, run *v1.Executable, outcome *v1.ReportItemRequest) {
	status, ref := run.GetStatus(), kinds.RefOf(run)
	switch finished := status.GetState() == v1.Executable_FINISHED && status.ExitCode != nil; {
	case status.GetInterrupted():
		outcome.Interrupted = true
		return
	case finished && status.GetExitCode() == 0 && job.GetJob() == v1.Chore_BUILD:
		var err error
		outcome.UserData, err = p.builtUserData(ctx, ref)
		if err != nil {
			outcome.Failure = err.Error()
		}
		return
	case finished && status.GetExitCode() == 0:
		return
	case run.GetSpec().GetStop() && !p.Store.Now().Before(job.GetDeadline().AsTime()):
		allowed := job.GetDeadline().AsTime().Sub(run.GetMetadata().GetCreateTime().AsTime())
		outcome.Failure = fmt.Sprint("it timed out after ", allowed)
	case finished && status.GetExitSignal() == 0:
		outcome.Failure = fmt.Sprint("it exited with code ", status.GetExitCode())
	default:
		outcome.Failure = strings.TrimSuffix(fmt.Sprintf("it is %s: %s", status.GetState(), status.GetMessage()), ": ")
	}
	const maxQuotedBytes = 400
	lastLine, _ := p.Tail(ctx, ref, v1.LogsRequest_STDERR, 1) // the failure is clear enough without it
	if strings.TrimSpace(lastLine) != "" {
		outcome.Failure += ": " + strings.TrimSpace(lastLine[:min(len(lastLine), maxQuotedBytes)])
	}
}

// builtUserData reads the JSON object with which a builder's output may end.
func (p Pools) builtUserData(ctx context.Context, run kinds.Ref) (userData map[string]string, _ error) {
	const maxLines = 1000
	output, err := p.Tail(ctx, run, v1.LogsRequest_STDOUT, maxLines)
	if err != nil {
		return nil, fmt.Errorf("its output cannot be read: %w", err)
	}
	output = "\n" + strings.TrimSpace(output)
	start := strings.LastIndex(output, "\n{")
	if start < 0 || !strings.HasSuffix(output, "}") {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(output[start:]), &userData); err != nil {
		return nil, fmt.Errorf("its output does not end with a JSON object of strings: %w", err)
	}
	return userData, nil
}
