package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

// benchExec runs `true` in an awake actor, in turns with the bare runtime.
func (o options) benchExec(ctx context.Context) error {
	inProcess := func(where string) part {
		return func(ctx context.Context, server *harness.Server, c *client.Client) error {
			if err := o.counters(ctx, c, "counter", 1, nil); err != nil {
				return err
			}
			return compareExec(ctx, server, "a process on "+where, "counter-0", o.wakes, "bare fork, exec and wait", func() error {
				cmd := exec.CommandContext(ctx, "true")
				cmd.Stdout, cmd.Stderr = io.Discard, io.Discard
				return cmd.Run()
			})
		}
	}
	if err := o.withServer(ctx, "exec", inProcess("the embedded worker")); err != nil {
		return err
	}
	if err := o.withServer(ctx, "exec-on-a-worker", o.onWorker(inProcess("another worker"))); err != nil {
		return err
	}
	return o.benchSandboxExec(ctx)
}

func compareExec(ctx context.Context, server *harness.Server, what, actor string, rounds int, bareName string, bare func() error) error {
	c, err := client.Connect(ctx, client.Config{HTTPURL: server.HTTPURL, Token: server.Token})
	if err != nil {
		return err
	}
	defer c.Close()
	stream := func() error {
		code, err := c.Exec(ctx, "default", actor, &v1.ExecRequest{Command: []string{"true"}}, client.Streams{})
		if code != 0 {
			return fmt.Errorf("true exited with code %d", code)
		}
		return err
	}
	post := func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.HTTPURL+"/v1/tenants/default/actors/"+actor+"/exec?command=true", nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+server.Token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		return expect(response, `{"exitCode":0,"stdout":"","stderr":""}`+"\n")
	}
	var streamed, posted, baseline latencies
	err = errors.Join(stream(), post(), bare()) // which wakes it
	for i := 0; i < rounds && err == nil; i++ {
		err = errors.Join(streamed.time(stream), baseline.time(bare), posted.time(post))
	}
	if err != nil {
		return err
	}
	printHeading(fmt.Sprintf("`exec true` in %s, %d times each", what, rounds))
	printComparison("streamed, on a new connection", streamed, bareName, baseline)
	printComparison("POST, on a kept connection", posted, bareName, baseline)
	return nil
}

// expect takes any body for "".
func expect(response *http.Response, wanted string) error {
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK || wanted != "" && string(body) != wanted {
		err = fmt.Errorf("the answer is %s %q, not %q", response.Status, body, wanted)
	}
	return errors.Join(err, response.Body.Close())
}
