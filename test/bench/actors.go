package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

// noteBytes is the length of the annotation that each write sets.
const noteBytes = 160

// actorSet is a server's actors, and the clients that write and read them as etcd's driver does its keys.
type actorSet struct {
	server *harness.Server
	conns  target
	web    *http.Client
	keys   load.Keys
	// pages has a token for each full page.
	pages []string
	// valueBytes is the size of an actor as it is stored.
	valueBytes int
}

// fillActors returns a set to close, even with an error.
func fillActors(ctx context.Context, server *harness.Server, actors, clients int) (*actorSet, error) {
	s := &actorSet{server: server, keys: load.NewKeys(actors), web: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients, DisableCompression: true}}}
	var err error
	if s.conns, err = dial(server.NATSURL, max(clients, sharedConnections), nats.Token(server.Token)); err != nil {
		return s, err
	}
	if err := send(s.conns[0], "roost.cmd.default.template.create", `{"metadata":{"name":"t"},"spec":{"executable":{"executablePath":"true"}}}`); err != nil {
		return s, err
	}
	if err := s.keys.Fill(ctx, func(client int, key *load.Key) error {
		return write(ctx, s.conns[client%sharedConnections], codec.Protobuf, key)
	}); err != nil {
		return s, err
	}
	var body bytes.Buffer
	for token := ""; len(s.pages) < actors/load.PageSize; {
		var page v1.ActorList
		if err := errors.Join(s.get(ctx, codec.Protobuf, pagePath(token), &body), proto.Unmarshal(body.Bytes(), &page)); err != nil {
			return s, err
		}
		s.pages, s.valueBytes, token = append(s.pages, token), proto.Size(page.GetItems()[0]), page.GetNextPageToken()
	}
	return s, nil
}

func (s *actorSet) close() {
	s.conns.close()
	s.web.CloseIdleConnections()
}

func (s *actorSet) contender(name string, format codec.Format, pids ...int) contender {
	return contender{name: name, pids: pids, server: s.server, run: func(ctx context.Context, job load.Job) (load.Round, error) {
		ctx, cancel := context.WithTimeout(ctx, job.Duration+harness.Timeout)
		defer cancel()
		bodies := make([]bytes.Buffer, job.Clients)
		return load.Run(ctx, job.Clients, job.Duration, func(client int) error {
			switch conn := s.conns[client%job.Connections]; job.Work {
			case load.Create:
				return write(ctx, conn, format, &load.Key{Name: load.NewName()})
			case load.Update:
				return write(ctx, conn, format, s.keys.Own(client, job.Clients))
			case load.Get:
				return s.read(ctx, format, "/"+s.keys.Any().Name, 1, &bodies[client])
			case load.Page:
				return s.read(ctx, format, pagePath(s.pages[rand.N(len(s.pages))]), load.PageSize, &bodies[client])
			default:
				return fmt.Errorf("there is no work %q", job.Work)
			}
		})
	}}
}

func pagePath(token string) string {
	return fmt.Sprint("?pageSize=", load.PageSize, "&pageToken=", token)
}

var annotationsMask = &fieldmaskpb.FieldMask{Paths: []string{"metadata.annotations"}}

// write creates an actor, or updates it if it is at the key's version.
func write(ctx context.Context, conn *nats.Conn, format codec.Format, key *load.Key) (err error) {
	request := &nats.Msg{Subject: "roost.cmd.default.actor.update", Header: nats.Header{subjects.HeaderCommandID: {load.Text(32)}}}
	if key.Version == 0 {
		request.Subject = "roost.cmd.default.actor.create"
	}
	switch note := load.Text(noteBytes); {
	case format == codec.JSON && key.Version == 0:
		request.Data = fmt.Appendf(nil, `{"metadata":{"name":"%s","annotations":{"note":"%s"}},"spec":{"template":"t"}}`, key.Name, note)
	case format == codec.JSON:
		request.Data = fmt.Appendf(nil, `{"metadata":{"name":"%s","version":"%d","annotations":{"note":"%s"}},"updateMask":"metadata.annotations"}`, key.Name, key.Version, note)
	default:
		request.Header[subjects.HeaderContentType] = []string{string(format)}
		metadata := &v1.Metadata{Name: key.Name, Version: uint64(key.Version), Annotations: map[string]string{"note": note}}
		var message proto.Message = &v1.UpdateActorRequest{Metadata: metadata, UpdateMask: annotationsMask}
		if key.Version == 0 {
			message = &v1.CreateActorRequest{Metadata: metadata, Spec: &v1.ActorSpec{Template: "t"}}
		}
		if request.Data, err = proto.Marshal(message); err != nil {
			return err
		}
	}
	key.Version++
	reply, err := conn.RequestMsgWithContext(ctx, request)
	if err == nil && (reply.Header.Get(subjects.HeaderError) != "" || len(reply.Data) == 0) {
		err = fmt.Errorf("%s was answered with %q", request.Subject, reply.Data)
	}
	return err
}

// read does not decode the actors, as etcd's client does not decode its values.
func (s *actorSet) read(ctx context.Context, format codec.Format, path string, expected int, body *bytes.Buffer) error {
	err := s.get(ctx, format, path, body)
	if err == nil && body.Len() < expected*noteBytes {
		err = fmt.Errorf("%s was answered with %d bytes, too few for %d actors", path, body.Len(), expected)
	}
	return err
}

func (s *actorSet) get(ctx context.Context, format codec.Format, path string, body *bytes.Buffer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.server.HTTPURL+"/v1/tenants/default/actors"+path, http.NoBody)
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + s.server.Token}, "Accept": {string(format)}}
	reply, err := s.web.Do(request)
	if err != nil {
		return err
	}
	body.Reset()
	_, err = body.ReadFrom(reply.Body)
	if err = errors.Join(err, reply.Body.Close()); err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s was answered with %s: %s", path, reply.Status, body)
	}
	return err
}
