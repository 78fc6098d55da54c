package client

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Step is one command of a dry run.
type Step struct {
	Tenant  string
	Kind    kinds.Kind
	Verb    subjects.Verb
	Request proto.Message
	// CodeBytes is the size of a template's bundle, if that is to be uploaded first.
	CodeBytes uint64
}

// Rehearse is a dry run: it returns what would become of commands that were sent in this order, and changes
// nothing. There is an outcome for each step, up to the hundredth that is refused.
func (c *Client) Rehearse(ctx context.Context, steps []Step) ([]*v1.RehearsalOutcome, error) {
	const longest = 30 * time.Second
	request := &v1.RehearsalRequest{Wait: durationpb.New(longest)}
	for _, step := range steps {
		body, err := call{request: step.Request}.body()
		if err != nil {
			return nil, err
		}
		request.Steps = append(request.Steps, &v1.RehearsalStep{Tenant: step.Tenant, Kind: string(step.Kind), Verb: string(step.Verb), Request: body, CodeBytes: step.CodeBytes})
	}
	if c.http == nil && slices.ContainsFunc(steps, func(step Step) bool { return step.CodeBytes > 0 }) {
		return nil, apierr.New(v1.Error_FAILED_PRECONDITION, "uploading code needs the server's HTTP URL")
	}
	through := c
	if size := proto.Size(request); size > codec.MaxBodyBytes && c.http == nil {
		return nil, apierr.New(v1.Error_FAILED_PRECONDITION, "the commands come to %d bytes, and a dry run of more than %d needs the server's HTTP URL", size, codec.MaxBodyBytes)
	} else if size > codec.MaxBodyBytes {
		through = &Client{transport: c.http, timeout: c.timeout}
	}
	var reply v1.RehearsalReply
	err := through.Command(ctx, "", subjects.Commands, subjects.Rehearse, request, &reply)
	return reply.GetOutcomes(), err
}
