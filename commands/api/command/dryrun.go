package command

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// DryRunPath is where dry runs are posted. The public API calls a dry run a rehearsal.
const DryRunPath = HTTPRoot + subjects.NoTenant + "/" + string(subjects.Commands) + "/" + string(subjects.Rehearse)

var dryRunWords = []string{subjects.NoTenant, string(subjects.Commands), string(subjects.Rehearse)}

const (
	// maxDryRuns run at once, and of these one for each tenant.
	maxDryRuns     = 4
	maxDryRunSteps = 50_000
	maxDryRunTime  = 30 * time.Second
	// maxDryRunBody is for protobuf over HTTP. Other bodies have a command's limit.
	maxDryRunBody = 16 << 20
)

var errTooManySteps = apierr.Invalid("steps", "are more than the limit of %d, or of %d bytes; send fewer at once",
	maxDryRunSteps, maxDryRunBody)

// DryRunHandler serves dry runs over HTTP, where a body may be larger than a command's.
func (s *Service) DryRunHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			respond.WrongMethod(w, http.MethodPost)
			return
		}
		s.dryRunOverHTTP(w, r).ToHTTP(w)
	})
}

func (s *Service) dryRunOverHTTP(w http.ResponseWriter, r *http.Request) respond.Reply {
	format, caller := codec.FormatOf(r.Header.Get(subjects.HeaderContentType)), access.From(r.Context())
	done, err := s.admitDryRun(caller)
	if err != nil {
		return respond.Failure(format, err)
	}
	defer done()
	body, err := s.readBody(w, r, maxDryRunBody)
	if err != nil {
		return respond.Failure(format, err)
	}
	return s.dryRun(r.Context(), caller, format, body)
}

// handleDryRun does not block.
func (s *Service) handleDryRun(m Message, format codec.Format, reply func(respond.Reply)) {
	done, err := s.admitDryRun(m.Caller)
	if err != nil {
		reply(respond.Failure(format, err))
		return
	}
	go func() {
		answer := s.dryRun(context.Background(), m.Caller, format, m.Body)
		done()
		reply(answer)
	}()
}

// admitDryRun counts a dry run as one command against the caller's rate. Call done when it is over.
func (s *Service) admitDryRun(caller access.Caller) (done func(), _ error) {
	tenant := caller.Tenant()
	if err := caller.MaySend(tenant, kinds.Template, subjects.Create); err != nil {
		return nil, apierr.New(apierr.Code(err), "a dry run needs the admin's token, or one with the scope WRITE")
	}
	if s.closed.Load() {
		return nil, commands.ErrStopping
	}
	if err := s.writer.Charge(tenant); err != nil {
		return nil, err
	}
	if !s.dryRuns.Take(tenant, 1) {
		return nil, apierr.New(v1.Error_UNAVAILABLE, "other dry runs are under way; try again")
	}
	return func() { s.dryRuns.Give(tenant, 1) }, nil
}

func (s *Service) dryRun(ctx context.Context, caller access.Caller, format codec.Format, body []byte) respond.Reply {
	var (
		request    v1.RehearsalRequest
		violations apierr.Faults
	)
	decode := decodeJSONDryRun
	if format == codec.Protobuf {
		decode = decodeProtobufDryRun
	}
	steps, err := decode(body, &request, &violations)
	rules.CheckDuration("wait", request.GetWait(), time.Millisecond, maxDryRunTime, &violations)
	if err := cmp.Or(err, violations.Err()); err != nil {
		return respond.Failure(format, err)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(request.GetWait().AsDuration(), maxDryRunTime))
	defer cancel()
	outcomes, err := s.writer.DryRun(ctx, caller, steps)
	if err == nil {
		body, err = codec.Marshal(outcomes)
	}
	if err == nil {
		body, err = format.Encode(outcomes.ProtoReflect().Descriptor(), body)
	}
	if err != nil {
		return respond.Failure(format, err)
	}
	return respond.Reply{Format: format, Body: body}
}

func decodeProtobufDryRun(body []byte, request *v1.RehearsalRequest, _ *apierr.Faults) ([]commands.Step, error) {
	// The steps are counted before they are decoded, since an empty one takes two bytes on the wire and a hundred in memory.
	if len(body) > maxDryRunBody || codec.CountFields(body) > maxDryRunSteps+1 {
		return nil, errTooManySteps
	}
	if err := proto.Unmarshal(body, request); err != nil {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "the body is not a protobuf RehearsalRequest: %v", err)
	}
	steps := make([]commands.Step, len(request.GetSteps()))
	for i, given := range request.GetSteps() {
		steps[i] = commands.Step{RehearsalStep: given, Decode: bodyDecoder(codec.Protobuf, given.GetRequest())}
	}
	return steps, nil
}

// decodeJSONDryRun takes each step's request out, to be decoded once its verb is known.
func decodeJSONDryRun(body []byte, request *v1.RehearsalRequest, violations *apierr.Faults) ([]commands.Step, error) {
	if len(body) > codec.MaxBodyBytes {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "the body is too large: the limit is %d bytes, or %d as protobuf over HTTP",
			codec.MaxBodyBytes, maxDryRunBody)
	}
	body, err := codec.ToUTF8(body)
	if err != nil {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "the body %v", err)
	}
	root, err := codec.ParseJSON(body)
	if err != nil {
		return nil, err
	}
	var requests []codec.Node
	if list := root.Child("steps"); list != nil {
		for i := range list.Children {
			taken := codec.Node{Kind: codec.Object}
			if given := list.Children[i].Child("request"); given != nil {
				taken = *given
				given.Kind = codec.Null
			}
			requests = append(requests, taken)
		}
	}
	if len(requests) > maxDryRunSteps {
		return nil, errTooManySteps
	}
	codec.Fill(request, root, violations)
	steps := make([]commands.Step, len(request.GetSteps()))
	for i, given := range request.GetSteps() {
		steps[i] = commands.Step{RehearsalStep: given, Decode: func(into proto.Message, violations *apierr.Faults) error {
			codec.Fill(into, requests[i], violations)
			return nil
		}}
	}
	return steps, nil
}
