package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/workers/protocol/ingress"
)

// programPoll spaces the looks for a program that has yet to reach its worker.
var programPoll = retry.Backoff{First: time.Millisecond, Max: 250 * time.Millisecond}

// program is that of an actor or an executable, as the views have it.
type program struct {
	ref         kinds.Ref
	target      *v1.IngressCall_Target
	hasTerminal bool
	// worker is empty while the program has none.
	worker     string
	workerDown bool
}

// onWorker calls serve with the program and the ingress of its worker, which is nil while it has no worker.
// It tries again while serve returns ingress.ErrNotNow. The object's own deadline bounds that, or the worker's lease.
func (g *Gateway) onWorker(ctx context.Context, ref kinds.Ref, serve func(ingress.Ingress, program) error) error {
	for attempt := 0; ; attempt++ {
		found, err := g.findProgram(ref)
		if err != nil {
			return err
		}
		if found.workerDown {
			return apierr.New(v1.Error_FAILED_PRECONDITION, "the logs and terminal of %s are on worker %q, which is down", ref, found.worker)
		}
		if in := g.config.Ingress(found.worker); in != nil || found.worker == "" {
			err = serve(in, found)
		} else {
			err = ingress.ErrNotNow
		}
		if !errors.Is(err, ingress.ErrNotNow) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-g.config.Waking.Done():
			return err
		case <-time.After(programPoll.Delay(attempt)):
		}
	}
}

func (g *Gateway) findProgram(ref kinds.Ref) (found program, refusal error) {
	found.ref, found.target = ref, &v1.IngressCall_Target{Kind: string(ref.Kind), ExitCode: -1}
	err := g.config.Store.Read(func(state views.State) {
		object := state.Get(ref)
		switch o := object.(type) {
		case *v1.Executable:
			status := o.GetStatus()
			found.worker = status.GetWorker()
			found.target.Over = status.GetState().Ended()
			found.target.HadTerminal = status.GetTerminalSocketPath() != ""
			// The spec counts only before the launch, since it may have changed after that.
			found.hasTerminal = found.target.GetHadTerminal() || status.GetStartupTimestamp() == nil && o.GetSpec().GetTerminal() != nil
			if status.ExitCode != nil {
				found.target.ExitCode = status.GetExitCode()
			}
		case *v1.Actor:
			found.worker = o.GetStatus().Host()
			found.target.Over = o.GetStatus().GetWorker() == ""
			found.hasTerminal = state.TemplateOf(o).GetSpec().GetExecutable().GetTerminal() != nil
			if found.worker == "" {
				refusal = apierr.New(v1.Error_FAILED_PRECONDITION, "%s is %s, and no worker has its terminal", ref, o.GetStatus().GetState())
			}
		default:
			refusal = ref.NotFound()
			return
		}
		word, message := ref.Kind.Status(object)
		found.target.Uid = object.GetMetadata().GetUid()
		found.target.Description = fmt.Sprintf("%s is %s: %s", ref, word, apierr.Clip(message))
		found.workerDown = found.worker != "" && !state.Worker(found.worker).GetStatus().GetState().Up()
	})
	return found, errors.Join(err, refusal)
}

// attach connects the caller to a program's terminal.
func (g *Gateway) attach(w http.ResponseWriter, r *http.Request, violations *apierr.Faults) handler {
	request := &v1.AttachRequest{}
	readParameters(r, request, violations)
	return func(ref kinds.Ref) error {
		return g.onWorker(r.Context(), ref, func(in ingress.Ingress, found program) error {
			switch {
			case !found.hasTerminal:
				return apierr.New(v1.Error_FAILED_PRECONDITION, "%s has no terminal; read its logs, or create it with one", ref)
			case in != nil:
				return in.ServeTerminal(w, r, found.target, request)
			case found.target.GetOver():
				return apierr.New(v1.Error_FAILED_PRECONDITION, "no terminal is open: %s", found.target.GetDescription())
			default:
				return ingress.ErrNotNow
			}
		})
	}
}
