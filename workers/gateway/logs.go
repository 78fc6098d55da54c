package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
)

const (
	maxTailLines = 1_000_000
	// These bound one call of Tail.
	tailTimeout  = time.Minute
	maxTailBytes = 1 << 20
)

// executableLogs streams a log from the executable's worker.
func (g *Gateway) executableLogs(w http.ResponseWriter, r *http.Request, violations *apierr.Faults) handler {
	request := &v1.LogsRequest{}
	readParameters(r, request, violations)
	checkLogsRequest(request, violations)
	return func(ref kinds.Ref) error {
		return g.onLog(r.Context(), ref, request, func(in ingress.Ingress, target *v1.IngressCall_Target) error {
			return in.ServeLogs(w, r, target, request)
		})
	}
}

// logReader reads a log through the ingress of the worker that has it.
type logReader func(ingress.Ingress, *v1.IngressCall_Target) error

// onLog calls read, unless the executable has never had a worker and so has printed nothing. A request that follows waits for one.
func (g *Gateway) onLog(ctx context.Context, ref kinds.Ref, request *v1.LogsRequest, read logReader) error {
	return g.onWorker(ctx, ref, func(in ingress.Ingress, found program) error {
		switch {
		case found.hasTerminal && request.GetSource() <= v1.LogsRequest_STDERR:
			return errHasTerminal(ref)
		case in != nil:
			return read(in, found.target)
		case request.GetFollow() && !found.target.GetOver():
			return ingress.ErrNotNow
		default:
			return nil
		}
	})
}

// Tail returns the last lines of an executable's log, from any worker. Its secrets are redacted, so the text may go into an event.
func (g *Gateway) Tail(ctx context.Context, run kinds.Ref, source v1.LogsRequest_Source, lines int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, tailTimeout)
	defer cancel()
	request, tail := &v1.LogsRequest{Source: source, Tail: new(int64(lines))}, &tailBuffer{}
	err := g.onLog(ctx, run, request, func(in ingress.Ingress, target *v1.IngressCall_Target) error {
		return in.CopyLog(ctx, tail, target, request)
	})
	if err != nil {
		return "", err
	}
	var spec *v1.ExecutableSpec
	if err := g.config.Store.Read(func(s views.State) { spec = s.Executable(run.Tenant, run.Name).GetSpec() }); err != nil {
		return "", err
	}
	secrets, err := g.config.Service.ResolveSecrets(run.Tenant, spec)
	if err != nil {
		return "", err
	}
	return secrets.Redact(string(tail.text)), nil
}

// tailBuffer keeps the last maxTailBytes of what is written to it.
type tailBuffer struct{ text []byte }

func (t *tailBuffer) Write(piece []byte) (int, error) {
	t.text = append(t.text, piece...)
	t.text = t.text[max(0, len(t.text)-maxTailBytes):]
	return len(piece), nil
}

func errHasTerminal(ref kinds.Ref) error {
	return apierr.Invalid("source", "%s has a terminal, so it has no stdout or stderr; attach to it", ref)
}

func checkLogsRequest(request *v1.LogsRequest, violations *apierr.Faults) {
	refuse := func(path string, violated bool, message string) {
		if violated {
			violations.Add(path, "%s", message)
		}
	}
	refuse("limit", request.Limit != nil && request.GetLimit() <= 0, "must be more than 0")
	refuse("limit", request.Limit != nil && request.GetFollow(), "cannot be given together with follow")
	if request.Tail != nil && (request.GetTail() < 1 || request.GetTail() > maxTailLines) {
		violations.Add("tail", "must be from 1 to %d", maxTailLines)
	}
	refuse("skip", request.GetSkip() < 0, "must be 0 or more")
	refuse("skip", request.GetSkip() > 0 && request.Tail != nil, "cannot be given together with tail")
	refuse("offset", request.GetOffset() < 0, "must be 0 or more")
	refuse("offset", request.GetOffset() > 0 && (request.Tail != nil || request.GetSkip() > 0), "cannot be given together with tail or skip")
}
