package commands

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// RehearsalPath is where rehearsals are posted.
const RehearsalPath = HTTPRoot + subjects.NoTenant + "/" + string(subjects.Commands) + "/" + string(subjects.Rehearse)

const (
	// maxRehearsals run at once, and of these one for each tenant.
	maxRehearsals     = 4
	maxRehearsalSteps = 50_000
	maxRehearsalTime  = 30 * time.Second
	// maxRehearsalBytes is for protobuf over HTTP. Other bodies have a command's limit.
	maxRehearsalBytes = 16 << 20
)

func (k Message) isRehearsal() bool {
	return slices.Equal(k.Words, []string{subjects.NoTenant, string(subjects.Commands), string(subjects.Rehearse)})
}

// admitRehearsal counts it as one command against the caller's rate. Done ends it.
func (d *Door) admitRehearsal(caller access.Caller) (done func(), err error) {
	tenant := caller.Tenant()
	if err := caller.MaySend(tenant, kinds.Template, subjects.Create); err != nil {
		return nil, apierr.New(apierr.Code(err), "a rehearsal needs the admin's token, or one with the scope WRITE")
	}
	if d.closed.Load() {
		return nil, errStopping
	}
	if tenant != "" {
		if err := d.writer.rates.admit(tenant, time.Now()); err != nil {
			return nil, err
		}
	}
	if !d.rehearsals.Take(tenant, 1) {
		return nil, apierr.New(v1.Error_UNAVAILABLE, "other rehearsals are under way; try again")
	}
	return func() { d.rehearsals.Give(tenant, 1) }, nil
}

// takeRehearsal does not block.
func (d *Door) takeRehearsal(k Message, format codec.Format, reply func(respond.Reply)) {
	done, err := d.admitRehearsal(k.Caller)
	if err != nil {
		reply(respond.Failure(format, err))
		return
	}
	go func() {
		answer := d.rehearse(context.Background(), k.Caller, format, k.Body)
		done()
		reply(answer)
	}()
}

// RehearsalHandler serves RehearsalPath, where a body may be larger than a command's.
func (d *Door) RehearsalHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			respond.WrongMethod(w, http.MethodPost)
			return
		}
		d.rehearseOverHTTP(w, r).ToHTTP(w)
	})
}

func (d *Door) rehearseOverHTTP(w http.ResponseWriter, r *http.Request) respond.Reply {
	format, caller := codec.FormatOf(r.Header.Get(subjects.HeaderContentType)), access.From(r.Context())
	done, err := d.admitRehearsal(caller)
	if err != nil {
		return respond.Failure(format, err)
	}
	defer done()
	controller := http.NewResponseController(w)
	if err := controller.SetReadDeadline(time.Now().Add(d.bodyTimeout)); err != nil {
		return respond.Failure(format, err)
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxRehearsalBytes+1))
	if err == nil && len(body) <= maxRehearsalBytes {
		err = controller.SetReadDeadline(time.Time{})
	}
	if err != nil {
		return respond.Failure(format, apierr.New(v1.Error_INVALID_ARGUMENT, "the body cannot be read: %v", err))
	}
	return d.rehearse(r.Context(), caller, format, body)
}

func (d *Door) rehearse(ctx context.Context, caller access.Caller, format codec.Format, body []byte) respond.Reply {
	var (
		request v1.RehearsalRequest
		faults  apierr.Faults
	)
	decode := decodeJSONRehearsal
	if format == codec.Protobuf {
		decode = decodeBinaryRehearsal
	}
	steps, err := decode(body, &request, &faults)
	rules.CheckDuration("wait", request.GetWait(), time.Millisecond, maxRehearsalTime, &faults)
	if err = cmp.Or(err, faults.Err()); err != nil {
		return respond.Failure(format, err)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(request.GetWait().AsDuration(), maxRehearsalTime))
	defer cancel()
	outcomes, err := d.writer.rehearse(ctx, caller, steps)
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

var errTooManySteps = apierr.Invalid("steps", "are more than the limit of %d, or of %d bytes; send fewer at once", maxRehearsalSteps, maxRehearsalBytes)

func decodeBinaryRehearsal(body []byte, request *v1.RehearsalRequest, _ *apierr.Faults) ([]step, error) {
	// They are counted first, since an empty step takes two bytes there and a hundred here.
	if len(body) > maxRehearsalBytes || codec.CountFields(body) > maxRehearsalSteps+1 {
		return nil, errTooManySteps
	}
	if err := proto.Unmarshal(body, request); err != nil {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "the body is not a protobuf RehearsalRequest: %v", err)
	}
	steps := make([]step, len(request.GetSteps()))
	for i, given := range request.GetSteps() {
		steps[i] = step{given, func(into proto.Message, faults *apierr.Faults) error {
			return codec.Protobuf.Decode(given.GetRequest(), into, faults)
		}}
	}
	return steps, nil
}

// decodeJSONRehearsal takes each step's request out, to be decoded once its verb is known.
func decodeJSONRehearsal(body []byte, request *v1.RehearsalRequest, faults *apierr.Faults) ([]step, error) {
	if len(body) > codec.MaxBodyBytes {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "the body is too large: the limit is %d bytes, or %d as protobuf over HTTP", codec.MaxBodyBytes, maxRehearsalBytes)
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
				taken, given.Kind = *given, codec.Null
			}
			requests = append(requests, taken)
		}
	}
	if len(requests) > maxRehearsalSteps {
		return nil, errTooManySteps
	}
	codec.Fill(request, root, faults)
	steps := make([]step, len(request.GetSteps()))
	for i, given := range request.GetSteps() {
		steps[i] = step{given, func(into proto.Message, faults *apierr.Faults) error {
			codec.Fill(into, requests[i], faults)
			return nil
		}}
	}
	return steps, nil
}
