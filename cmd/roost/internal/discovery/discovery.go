// Package discovery answers NATS's service protocol, as `nats micro` speaks it. It does without
// micro.AddService, whose endpoints would have to be subscriptions of their own in place of the API's.
package discovery

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/roost/roost/cmd/roost/internal/apidoc"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const (
	name        = "roost"
	description = "Runs many stateful, mostly idle programs. The endpoints and figures are those of this token."
	// maxWaiting bounds one account's unanswered requests. Further ones are dropped.
	maxWaiting, maxWaitingBytes = 256, 1 << 20
)

// Service is one server, as all accounts see it.
type Service struct {
	identity  micro.ServiceIdentity
	started   time.Time
	endpoints []apidoc.Endpoint
	// indexes has the index of each endpoint.
	indexes map[endpointKey]int
}

// endpointKey is a subject without its tenant.
type endpointKey struct{ root, rest string }

func keyOf(subject string) endpointKey {
	root := subjects.QueryRoot
	if strings.HasPrefix(subject, subjects.CommandRoot) {
		root = subjects.CommandRoot
	}
	_, rest, _ := strings.Cut(strings.TrimPrefix(subject, root), ".")
	return endpointKey{root, rest}
}

// New returns a service with an id of its own.
func New(endpoints []apidoc.Endpoint) *Service {
	s := &Service{
		identity: micro.ServiceIdentity{Name: name, ID: rand.Text(), Version: apidoc.Version, Metadata: map[string]string{"openapi": apidoc.Path}},
		started:  time.Now().UTC(), endpoints: endpoints, indexes: map[endpointKey]int{},
	}
	for i, e := range endpoints {
		s.indexes[keyOf(e.Subject(""))] = i
	}
	return s
}

// Account is the service as one token sees it. It counts only that token's requests, so it tells nothing of other tenants.
type Account struct {
	service *Service
	caller  access.Caller

	mu     sync.Mutex
	counts map[int]count // by the endpoint's index
}

type count struct {
	requests, errors int
	lastError        v1.Error_Code
	time             time.Duration
}

// For returns the account of a caller.
func (s *Service) For(caller access.Caller) *Account {
	return &Account{service: s, caller: caller, counts: map[int]count{}}
}

// Count is a respond.Meter. It passes over a subject that is no endpoint's.
func (a *Account) Count(subject string, arrived time.Time, code v1.Error_Code) {
	i, known := a.service.indexes[keyOf(subject)]
	if !known {
		return
	}
	took := time.Since(arrived)
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.counts[i]
	if c.requests, c.time = c.requests+1, c.time+took; code != v1.Error_CODE_UNSPECIFIED {
		c.errors, c.lastError = c.errors+1, code
	}
	a.counts[i] = c
}

// Serve answers $SRV.PING|INFO|STATS[.NAME[.ID]] until the connection closes.
func (a *Account) Serve(conn *nats.Conn) error {
	subscription, err := conn.Subscribe(micro.APIPrefix+".>", func(message *nats.Msg) {
		verb, target, _ := strings.Cut(strings.TrimPrefix(message.Subject, micro.APIPrefix+"."), ".")
		if target != "" && target != name && target != name+"."+a.service.identity.ID {
			return // it is for a service of the caller's own
		}
		if body, err := a.answer(verb); body != nil && err == nil {
			respond.Reply{Format: codec.JSON, Body: body}.ToNATS(conn, message.Reply)
		}
	})
	if err != nil {
		return err
	}
	return subscription.SetPendingLimits(maxWaiting, maxWaitingBytes)
}

func (a *Account) answer(verb string) ([]byte, error) {
	identity := a.service.identity
	switch verb {
	case micro.PingVerb.String():
		return json.Marshal(micro.Ping{ServiceIdentity: identity, Type: micro.PingResponseType})
	case micro.InfoVerb.String():
		info := micro.Info{ServiceIdentity: identity, Type: micro.InfoResponseType, Description: description, Endpoints: []micro.EndpointInfo{}}
		for _, e := range a.service.endpoints {
			if a.mayUse(e) {
				info.Endpoints = append(info.Endpoints, micro.EndpointInfo{
					Name: e.Name(), Subject: a.subjectOf(e), Metadata: map[string]string{"request": string(e.Request.FullName()), "reply": string(e.Reply.FullName())},
				})
			}
		}
		return json.Marshal(info)
	case micro.StatsVerb.String():
		return json.Marshal(micro.Stats{ServiceIdentity: identity, Type: micro.StatsResponseType, Started: a.service.started, Endpoints: a.stats()})
	}
	return nil, nil
}

func (a *Account) stats() []*micro.EndpointStats {
	a.mu.Lock()
	counts := maps.Clone(a.counts)
	a.mu.Unlock()
	all := []*micro.EndpointStats{}
	for i, e := range a.service.endpoints {
		if !a.mayUse(e) {
			continue
		}
		c := counts[i]
		stats := &micro.EndpointStats{
			Name: e.Name(), Subject: a.subjectOf(e), NumRequests: c.requests, NumErrors: c.errors,
			ProcessingTime: c.time, AverageProcessingTime: c.time / time.Duration(max(1, c.requests)),
		}
		if all = append(all, stats); c.errors > 0 {
			stats.LastError = c.lastError.String()
		}
	}
	return all
}

func (a *Account) subjectOf(e apidoc.Endpoint) string {
	if a.caller.IsAdmin() {
		return e.Subject("*")
	}
	return e.Subject(a.caller.Tenant())
}

// mayUse says whether the token's scope has any use for an endpoint. The API still authorizes each request.
func (a *Account) mayUse(e apidoc.Endpoint) bool {
	maySend := func(kind kinds.Kind, verb subjects.Verb) bool {
		return a.caller.MaySend(a.caller.Tenant(), kind, verb) == nil
	}
	switch {
	case e.Command && e.OfAKind():
		return maySend(e.Kind, e.Verb)
	case e.Command:
		return maySend(kinds.Template, subjects.Create)
	case a.caller.IsAdmin() || e.Tenanted() && a.caller.SeesChanges():
		return true
	case e.Verb == subjects.List:
		return false
	case e.Kind == kinds.Tenant || e.Kind == kinds.Operation:
		return a.caller.SeesChanges() // its own
	}
	return e.Kind != "" && maySend(e.Kind, subjects.Acquire) // what it may lease
}
