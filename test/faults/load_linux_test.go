package faults_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

const (
	tenant, template, pool = "default", "counter", "pool"
	valueLabel             = "value"

	// pace keeps histories short enough to judge.
	pace = 10 * time.Millisecond
	// tryTimeout is how long a caller gives one server before it asks another.
	tryTimeout = time.Second
	// progress is how many calls of each kind must succeed under a fault, and again after it.
	progress = 10
	// One accepted command in repeatEvery is sent again, as if its reply had been lost.
	repeatEvery = 8
)

var registerNames, counterNames = []string{"r0", "r1"}, []string{"c0", "c1", "c2"}

// record is what outlasts a round.
type record struct {
	counters history[counter]
	ledger   ledger
	// acknowledged has, by command id, the position that each accepted command was given.
	acknowledged sync.Map
	calls        atomic.Int64
}

// load is the clients of one round.
type load struct {
	w *world
	*record
	registers history[register]
	leases    history[leases]
	done      struct{ swaps, leases, increments, refusals atomic.Int64 }
	// lasting ends with the round.
	lasting context.Context
	clients sync.WaitGroup
}

// caller is one client. Its choices are seeded, though their timing is not.
type caller struct {
	*load
	random *mathrand.Rand
	// roaming is the Go client as users have it.
	roaming *client.Client
}

func (w *world) startLoad(r *record, roaming []*client.Client) (stop func()) {
	l := &load{w: w, record: r}
	lasting, end := context.WithCancel(w.t.Context())
	w.load, l.lasting = l, lasting
	for i, step := range []func(caller){
		caller.swap, caller.swap, caller.swap, caller.lease, caller.lease, caller.lease,
		caller.increment, caller.increment, caller.increment, caller.suspend, caller.insertRow, caller.saveLedger,
	} {
		l.repeat(roaming[i%len(roaming)], step)
	}
	// Each server has a reader of its own, which stays with it through the fault.
	for _, s := range w.servers {
		l.repeat(s.own, caller.read)
	}
	return func() {
		end()
		l.clients.Wait()
	}
}

func (l *load) repeat(roaming *client.Client, step func(caller)) {
	c := caller{l, mathrand.New(mathrand.NewPCG(l.w.random.Uint64(), 0)), roaming}
	l.clients.Go(func() {
		for ; l.lasting.Err() == nil; time.Sleep(pace) {
			step(c)
			l.calls.Add(1)
		}
	})
}

func (l *load) awaitProgress() {
	l.w.t.Helper()
	for what, done := range map[string]*atomic.Int64{"updates": &l.done.swaps, "leases": &l.done.leases, "routed requests": &l.done.increments} {
		goal := done.Load() + progress
		l.w.await("more "+what, func() bool { return done.Load() >= goal })
	}
}

// someServer is mostly one that is known to answer. A round would otherwise be spent on waiting for the one that does not.
func (c caller) someServer() *server {
	for {
		s := c.w.servers[c.random.IntN(serverCount)]
		if !s.silent.Load() || c.random.IntN(50) == 0 {
			return s
		}
		time.Sleep(pace / 10)
	}
}

func unknown(err error) bool {
	code := apierr.Code(err)
	return code == v1.Error_UNAVAILABLE || code == v1.Error_DEADLINE_EXCEEDED || code == v1.Error_CANCELLED
}

// reply is any kind's.
type reply interface {
	proto.Message
	GetPosition() uint64
}

// command sends one under an id, to one server after another, until one answers. Doubt
// is set if a try got no answer: that one may still be applied after a refusal.
func (c caller) command(id string, kind kinds.Kind, verb subjects.Verb, request proto.Message, into reply) (doubt bool, err error) {
	for giveUp := time.Now().Add(2 * harness.Timeout); time.Now().Before(giveUp) && c.w.t.Context().Err() == nil; doubt = true {
		s := c.someServer()
		ctx, cancel := context.WithTimeout(c.w.t.Context(), tryTimeout)
		err = s.own.Command(ctx, tenant, kind, verb, request, into, client.WithCommandID(id))
		cancel()
		if s.silent.Store(unknown(err)); unknown(err) {
			continue
		}
		if apierr.Code(err) == v1.Error_RESOURCE_EXHAUSTED && strings.Contains(err.Error(), "disk") {
			c.done.refusals.Add(1)
			time.Sleep(pace)
			continue
		}
		if err == nil {
			c.acknowledged.Store(id, into.GetPosition())
		}
		return doubt, err
	}
	return doubt, errors.Join(errors.New("no server answered"), err)
}

func (c caller) expect(err error, codes ...v1.Error_Code) bool {
	for _, code := range codes {
		if apierr.Code(err) == code {
			return true
		}
	}
	if err != nil && c.w.t.Context().Err() == nil {
		c.w.t.Error(err)
	}
	return err == nil
}

func registerOf(actor *v1.Actor) register {
	return register{actor.GetMetadata().GetVersion(), actor.GetMetadata().GetLabels()[valueLabel]}
}

func (c caller) readRegister(ctx context.Context, through *client.Client, name string) (register, error) {
	began := time.Now()
	actor, err := client.Get[*v1.Actor](ctx, through, tenant, name)
	if err == nil {
		c.registers.add(name, began, readRegister{registerOf(actor)})
	}
	return registerOf(actor), err
}

func (c caller) readItem(ctx context.Context, through *client.Client, number int) (*v1.Item, error) {
	began := time.Now()
	item, err := client.Get[*v1.Item](ctx, through, tenant, strconv.Itoa(number))
	if err == nil {
		c.leases.add(pool, began, readItem{number, item.GetStatus().GetOwner()})
	}
	return item, err
}

func (c caller) read() {
	_, err := c.readRegister(c.lasting, c.roaming, registerNames[c.random.IntN(len(registerNames))])
	if err == nil {
		_, err = c.readItem(c.lasting, c.roaming, c.random.IntN(itemCount))
	}
	c.expect(err, v1.Error_UNAVAILABLE, v1.Error_CANCELLED)
}

// swap reads and then updates on that condition. A refusal is final even after a doubt, since versions only rise.
func (c caller) swap() {
	name, id := registerNames[c.random.IntN(len(registerNames))], rand.Text()
	seen, err := c.readRegister(c.w.t.Context(), c.roaming, name)
	if !c.expect(err) {
		return
	}
	request := &v1.UpdateActorRequest{
		Metadata:   &v1.Metadata{Name: name, Version: seen.version, Labels: map[string]string{valueLabel: id}},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"metadata.labels"}},
	}
	began := time.Now()
	_, err = c.command(id, kinds.Actor, subjects.Update, request, &v1.ActorReply{})
	if err == nil && c.random.IntN(repeatEvery) == 0 {
		_, err = c.roaming.UpdateActor(c.w.t.Context(), tenant, request, client.WithCommandID(id))
	}
	if c.expect(err, v1.Error_ABORTED) {
		c.registers.add(name, began, swapRegister{seen.version, id, err != nil})
	}
	if err == nil {
		c.done.swaps.Add(1)
	}
}

func (c caller) lease() {
	owner, got := rand.Text(), &v1.PoolReply{}
	began, doubted := time.Now(), false
	for {
		doubt, err := c.command(owner, kinds.Pool, subjects.Acquire, &v1.AcquirePoolRequest{Name: pool, Owner: owner}, got)
		if doubted = doubted || doubt; err == nil {
			break
		}
		if !c.expect(err, v1.Error_RESOURCE_EXHAUSTED) {
			return
		}
		// After a doubt it goes on under the same id until it holds an item, so that no late try can take one unseen.
		if !doubted {
			c.leases.add(pool, began, acquireItem{refused: true})
			return
		}
		time.Sleep(pace)
	}
	name, fence := got.GetItem().GetMetadata().GetName(), got.GetItem().GetStatus().GetFence()
	number, _ := strconv.Atoi(name)
	c.leases.add(pool, began, acquireItem{item: number, owner: owner, fence: fence})
	time.Sleep(pace)

	request := &v1.ReleaseItemRequest{Name: name, Fence: fence}
	began = time.Now()
	_, err := c.command(owner+"-release", kinds.Item, subjects.Release, request, &v1.ItemReply{})
	if err == nil && c.random.IntN(repeatEvery) == 0 {
		_, err = c.roaming.Release(c.w.t.Context(), tenant, request, client.WithCommandID(owner+"-release"))
	}
	if c.expect(err, v1.Error_ABORTED) {
		c.leases.add(pool, began, releaseItem{number, owner, err != nil})
		c.done.leases.Add(1)
	}
}

// oneRequestEach keeps the HTTP client from sending a request again by itself.
var oneRequestEach = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 3 * tryTimeout}

func (c caller) increment() {
	name, s := counterNames[c.random.IntN(len(counterNames))], c.someServer()
	request, err := http.NewRequestWithContext(c.w.t.Context(), http.MethodPost, s.RouterURL, http.NoBody)
	if !c.expect(err) {
		return
	}
	request.Header.Set(subjects.HeaderActor, tenant+"/"+name)
	began, count := time.Now(), 0
	answer, err := oneRequestEach.Do(request)
	if err == nil {
		text, _ := io.ReadAll(answer.Body) // then it holds no count
		_ = answer.Body.Close()
		// The router's own refusals were never passed on.
		if code := answer.Header.Get(subjects.HeaderError); answer.StatusCode == http.StatusServiceUnavailable && code != "" {
			return
		}
		_, err = fmt.Sscanf(string(text), "%d\n", &count)
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
	case err != nil:
		c.counters.addBetween(name, began, began, unansweredIncrement{})
	default:
		c.counters.add(name, began, increment{count})
		c.done.increments.Add(1)
	}
	time.Sleep(2 * pace)
}

// suspend sends an actor through the snapshot store. A request may well come between.
func (c caller) suspend() {
	name, began := counterNames[c.random.IntN(len(counterNames))], time.Now()
	ctx, cancel := context.WithTimeout(c.lasting, 3*tryTimeout)
	defer cancel()
	if _, err := c.someServer().own.SuspendActor(ctx, tenant, &v1.SuspendActorRequest{Name: name, Wait: durationpb.New(2 * tryTimeout)}); err == nil {
		c.counters.add(name, began, suspension{})
	}
	time.Sleep(20 * pace)
}
