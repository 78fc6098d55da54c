package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/roost/roost/test/internal/harness"
)

const modelItems = 3

// leaseState is a pool in which every item is free or busy.
type leaseState [modelItems]struct {
	owner, note string
	// fence is the highest that a caller has seen.
	fence int
}

// leaseCall is a request with its outcome.
type leaseCall struct {
	verb, owner, note string
	item, fence       int
	// refused means that nothing was free, or that the caller was not the holder.
	refused bool
	// unknown calls met a dead server, and may or may not have been applied.
	unknown bool
	// owners is what a reset took.
	owners [modelItems]string
}

// after returns the states that may follow a call, and none if its outcome is impossible.
func (s leaseState) after(c leaseCall) (next []leaseState) {
	if c.unknown {
		next = append(next, s)
	}
	switch changed := s; c.verb {
	case "acquire":
		return append(next, s.afterAcquire(c)...)
	case "reset":
		for i := range s {
			if changed[i].owner = ""; s[i].owner != c.owners[i] && !c.unknown {
				return nil
			}
		}
		return append(next, changed)
	default:
		holds := s[c.item].owner == c.owner
		if holds && c.verb == "release" {
			changed[c.item].owner = ""
		} else if holds {
			changed[c.item].note = c.note
		}
		if !c.unknown && holds == c.refused {
			return nil
		}
		return append(next, changed)
	}
}

func (s leaseState) afterAcquire(c leaseCall) (next []leaseState) {
	anyFree := false
	for i, item := range s {
		anyFree = anyFree || item.owner == ""
		if got := !c.refused && i == c.item && c.note == item.note && (c.fence == 0 || c.fence > item.fence); item.owner == "" && (c.unknown || got) {
			changed := s
			changed[i].owner, changed[i].fence = c.owner, max(item.fence, c.fence)
			next = append(next, changed)
		}
	}
	if c.refused && !anyFree {
		return []leaseState{s}
	}
	return next
}

func linearizable(history []porcupine.Operation) porcupine.CheckResult {
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{leaseState{}} },
		Step: func(state, input, _ any) (next []any) {
			s, _ := state.(leaseState)
			c, _ := input.(leaseCall)
			for _, possible := range s.after(c) {
				next = append(next, possible)
			}
			return next
		},
	}
	return porcupine.CheckOperationsTimeout(model.ToModel(), history, harness.Timeout)
}

// leaseHistory is what the clients of one ranch saw.
type leaseHistory struct {
	*ranch
	began time.Time
	mu    sync.Mutex
	calls []porcupine.Operation
}

func (h *leaseHistory) length() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.calls)
}

// record takes a call that failed to last until the server is back, which has then applied it or never will.
func (h *leaseHistory) record(c leaseCall, send func() response, read func(*leaseCall, doc)) leaseCall {
	start, reply := time.Since(h.began), send()
	switch reply.status {
	case 0:
		c.unknown = true
		if err := harness.Await("the server", func() (bool, error) { return h.phases("p") != "", nil }); err != nil {
			h.t.Error(err)
		}
	case http.StatusOK:
		read(&c, reply.body)
	case http.StatusNotFound, http.StatusUnauthorized, http.StatusConflict, http.StatusTooManyRequests:
		c.refused = true
	default:
		h.t.Errorf("%+v was answered with %+v", c, reply)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, porcupine.Operation{Input: c, Call: int64(start), Return: int64(time.Since(h.began))})
	return c
}

func (h *leaseHistory) boskos(path, body string) func() response {
	return func() response {
		if reply := h.fetch(http.MethodPost, h.url+path, body); reply.err == nil {
			return reply
		}
		return response{}
	}
}

// native retries under one command id, so its outcome is always known.
func (h *leaseHistory) native(verb, body string) func() response {
	id := fmt.Sprint(rand.Uint64())
	return func() (reply response) {
		if err := harness.Await("an answer", func() (bool, error) {
			reply = h.api(http.MethodPost, "/v1/commands/default/"+verb, body, "Roost-Command-Id", id)
			return reply.err == nil && reply.status != http.StatusServiceUnavailable, nil
		}); err != nil {
			h.t.Error(err)
		}
		return reply
	}
}

func readNothing(*leaseCall, doc) {}

func (h *leaseHistory) boskosCycle(owner string) {
	got := h.record(leaseCall{verb: "acquire", owner: owner}, h.boskos("/acquire?type=p&state=free&dest=busy&owner="+owner, ""), func(c *leaseCall, body doc) {
		c.item, c.note = body.number("name"), body.at("userdata.note")
	})
	// One who got nothing tries item 0 all the same.
	held := fmt.Sprint("?name=", got.item, "&owner=", owner)
	h.record(leaseCall{verb: "update", owner: owner, item: got.item, note: owner}, h.boskos("/update"+held+"&state=busy", `{"note":"`+owner+`"}`), readNothing)
	h.record(leaseCall{verb: "release", owner: owner, item: got.item}, h.boskos("/release"+held+"&dest=free", ""), readNothing)
	if rand.IntN(8) == 0 {
		h.record(leaseCall{verb: "reset"}, h.boskos("/reset?type=p&state=busy&dest=free&expire=0s", ""), func(c *leaseCall, body doc) {
			var owners map[int]string
			if err := json.Unmarshal([]byte(body), &owners); err != nil {
				h.t.Error(err)
			}
			for item, former := range owners {
				c.owners[item] = former
			}
		})
	}
}

func (h *leaseHistory) nativeCycle(owner string) {
	got := h.record(leaseCall{verb: "acquire", owner: owner}, h.native("pool/acquire", `{"name":"p","wait":"20ms","owner":"`+owner+`"}`), func(c *leaseCall, body doc) {
		c.item, c.note, c.fence = body.number("item.metadata.name"), body.at("item.status.userData.note"), body.number("item.status.fence")
	})
	if !got.refused {
		h.record(leaseCall{verb: "release", owner: owner, item: got.item}, h.native("item/release", fmt.Sprintf(`{"name":"%d","fence":%d,"dest":"free"}`, got.item, got.fence)), readNothing)
	}
}

func TestKillsLeaveLeasesLinearizable(t *testing.T) {
	h := &leaseHistory{ranch: serveRanch(t, "resources: [{type: p, names: [0, 1, 2]}]"), began: time.Now()}
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for i, cycle := range []func(string){h.boskosCycle, h.boskosCycle, h.boskosCycle, h.nativeCycle, h.nativeCycle} {
		clients.Go(func() {
			for round := 0; ctx.Err() == nil && !t.Failed(); round++ {
				cycle(fmt.Sprint("c", i, "-", round))
			}
		})
	}
	for crash := 0; crash <= *crashes; crash++ {
		goal := h.length() + 200
		await(t, "more calls", func() bool { return h.length() > goal || t.Failed() })
		if crash < *crashes {
			h.Kill()
			h.start()
		}
	}
	stop()
	clients.Wait()
	equal(t, linearizable(h.calls), porcupine.Ok)

	// The checker must see through a history in which one lease is granted twice.
	at := slices.IndexFunc(h.calls, func(o porcupine.Operation) bool {
		c, _ := o.Input.(leaseCall)
		return c.verb == "acquire" && c.fence > 0
	})
	equal(t, at >= 0, true)
	equal(t, linearizable(append(h.calls, h.calls[at])), porcupine.Illegal)
}
