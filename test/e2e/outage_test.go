package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The CLI's time-outs are fixed, so this test is idle for nearly a minute.
func TestWaitsOutlastALongOutage(t *testing.T) {
	s := serve(t)
	s.poolOf("p", "", "p1")
	held := s.lease("p", "")
	s.actor("a", "", program("guest"))
	inBackground := func(env []string, args ...string) <-chan outcome {
		ended := make(chan outcome, 1)
		go func() { ended <- s.run(env, "", program("roost"), args...) }()
		return ended
	}
	overNATS := []string{"ROOST_NATS_URL=" + s.NATSURL, "ROOST_TOKEN=" + s.token("writer", `"scope":"WRITE","tenant":"default"`)}
	overHTTP := []string{"ROOST_HTTP_URL=" + s.HTTPURL, "ROOST_TOKEN=" + s.Token}
	waited := inBackground(overHTTP, "actor", "wait", "a", "--for", "running", "--timeout", "1h")
	await(t, "its watch to begin", func() bool {
		return strings.Contains(string(s.get("/debug/pprof/goroutine?debug=1")), "(*Service).watch")
	})
	ran := inBackground(overNATS, "pool", "run", "p", "--wait", "1h", "--", "sh", "-c", "echo $ITEM_NAME")
	s.awaitQueue(1)
	acquired := inBackground(overHTTP, "pool", "acquire", "p", "--owner", "second", "--wait", "1h", "--ttl", "1s")
	s.awaitQueue(2)

	// The outage lasts until a call that waits as long as one round of an acquire has given up.
	c, err := client.Connect(t.Context(), client.Config{HTTPURL: s.HTTPURL, Token: s.Token})
	must(t, err)
	defer c.Close()
	s.Kill()
	_, err = c.SuspendActor(t.Context(), "default", &v1.SuspendActorRequest{Name: "a", Wait: durationpb.New(22 * time.Second)})
	equal(t, apierr.Code(err), v1.Error_UNAVAILABLE)
	equal(t, len(waited)+len(ran)+len(acquired), 0)

	s.start()
	s.endLease(held)
	s.reach("resume", "a")
	s.reach("suspend", "a")
	run := <-ran
	equal(t, fmt.Sprint(run.code, " ", run.out), "0 p1\n")
	equal(t, (<-acquired).code, 0)
	equal(t, (<-waited).code, 0)
}
