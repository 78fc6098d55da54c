package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

func (o options) benchWakes(ctx context.Context, server *harness.Server, c *client.Client) error {
	_, noTemplate := c.CreateTemplate(ctx, "default", &v1.CreateTemplateRequest{
		Metadata: &v1.Metadata{Name: "counter"},
		Spec:     &v1.TemplateSpec{Access: v1.TemplateSpec_PUBLIC, Executable: &v1.ExecutableSpec{ExecutablePath: o.path("counter")}},
	})
	_, noActor := c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: "a"}, Spec: &v1.ActorSpec{Template: "counter"}})
	if err := errors.Join(noTemplate, noActor, count(ctx, server.RouterURL, 1)); err != nil {
		return err
	}

	var wakes, suspends, starts latencies
	for i := range o.wakes {
		began := time.Now()
		if _, err := c.SuspendActor(ctx, "default", &v1.SuspendActorRequest{Name: "a", Wait: durationpb.New(harness.Patience)}); err != nil {
			return err
		}
		suspends = append(suspends, time.Since(began))
		began = time.Now()
		if err := count(ctx, server.RouterURL, i+2); err != nil {
			return err
		}
		wakes = append(wakes, time.Since(began))
		start, err := o.bareStart(ctx, i+1)
		if err != nil {
			return err
		}
		starts = append(starts, start)
	}
	printHeading(fmt.Sprintf("The example counter, %d times each", o.wakes))
	printComparison("request to reply, from SUSPENDED", wakes, "bare start to first reply", starts)
	suspends.print("suspend, until durable")
	return nil
}

// bareStart times the same program with no Roost around it.
func (o options) bareStart(ctx context.Context, expected int) (time.Duration, error) {
	addr, err := harness.FreeAddr()
	if err != nil {
		return 0, err
	}
	host, port, _ := net.SplitHostPort(addr)
	program := exec.CommandContext(ctx, o.path("counter"))
	program.Env = harness.Environment("HOST="+host, "PORT="+port, "ROOST_DATA_DIR="+o.scratch)
	began := time.Now()
	if err := program.Start(); err != nil {
		return 0, err
	}
	defer func() {
		_ = program.Process.Kill() // it has saved its count
		_ = program.Wait()
	}()
	// No pause between tries, which would flatter Roost.
	for {
		err := count(ctx, "http://"+addr, expected)
		if _, notListening := errors.AsType[*net.OpError](err); !notListening || time.Since(began) > harness.Patience {
			return time.Since(began), err
		}
	}
}

func count(ctx context.Context, url string, expected int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set(subjects.HeaderActor, "default/a")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if got := strings.TrimSpace(string(body)); err == nil && got != fmt.Sprint(expected) {
		err = fmt.Errorf("the count is %q, not %d", got, expected)
	}
	return errors.Join(err, response.Body.Close())
}
