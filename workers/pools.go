package workers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/control"
)

// RunPools keeps the pools and runs their chores, at most maxChores at once, until ctx ends.
// It must end before the term, whose end would look to it like so many failures.
func (t *Term) RunPools(ctx context.Context, maxChores int) error {
	system, inspector := t.system, http.NewServeMux()
	t.mountInspector(inspector)
	pools := control.Pools{
		Env:    control.Env{Store: t.config.Store, Sender: system, Logger: t.config.Logger.Named("pools")},
		Caller: system, Tail: logReader{inspector, t.Set}.tail, MaxChores: maxChores,
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{pools.RunUpkeep, pools.RunChoreScheduler, pools.RunChores} {
		running.Go(func() error { return run(ctx) })
	}
	return running.Wait()
}

const (
	tailTimeout  = time.Minute
	maxTailBytes = 1 << 20
)

// logReader reads logs as a caller does, so it reaches every worker.
type logReader struct {
	inspector http.Handler
	set       *Set
}

func (l logReader) tail(ctx context.Context, run kinds.Ref, source v1.LogsRequest_Source, lines int) (text string, err error) {
	ctx, cancel := context.WithTimeout(ctx, tailTimeout)
	defer cancel()
	path := fmt.Sprintf("/v1/tenants/%s/executables/%s/logs?source=%s&tail=%d", run.Tenant, run.Name, source, lines)
	request, err := http.NewRequestWithContext(access.With(ctx, access.Admin()), http.MethodGet, path, http.NoBody)
	if err != nil {
		return "", err
	}
	// A handler tells of a broken stream by this panic, which an HTTP server would catch.
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
			err = errors.New("the worker broke off")
		} else if cause != nil {
			panic(cause)
		}
	}()
	reply := &logTail{header: http.Header{}, status: http.StatusOK}
	if l.inspector.ServeHTTP(reply, request); reply.status != http.StatusOK {
		return "", fmt.Errorf("status %d: %s", reply.status, reply.text)
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return l.redact(run, string(reply.text))
}

// redact is needed since the text goes into the log.
func (l logReader) redact(run kinds.Ref, text string) (string, error) {
	var spec *v1.ExecutableSpec
	if err := l.set.config.Store.Read(func(s views.State) { spec = s.Executable(run.Tenant, run.Name).GetSpec() }); err != nil {
		return "", err
	}
	confidences, err := l.set.service.ResolveSecrets(run.Tenant, spec)
	if err != nil {
		return "", err
	}
	return confidences.Redact(text), nil
}

// logTail is a reply of which only the end is kept.
type logTail struct {
	header http.Header
	status int
	text   []byte
}

func (t *logTail) Header() http.Header    { return t.header }
func (t *logTail) WriteHeader(status int) { t.status = status }

func (t *logTail) Flush()                           {}
func (t *logTail) SetWriteDeadline(time.Time) error { return nil }

func (t *logTail) Write(piece []byte) (int, error) {
	t.text = append(t.text, piece...)
	t.text = t.text[max(0, len(t.text)-maxTailBytes):]
	return len(piece), nil
}
