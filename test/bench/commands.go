package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

// sharedConnections is how many connections the clients share, when they do.
const sharedConnections = 4

// target is the connections to a server under load.
type target []*nats.Conn

func dial(url string, connections int, options ...nats.Option) (target, error) {
	var t target
	for range connections {
		conn, err := nats.Connect(url, options...)
		if err != nil {
			t.close()
			return nil, err
		}
		t = append(t, conn)
	}
	return t, nil
}

func (t target) close() {
	for _, conn := range t {
		conn.Close()
	}
}

func send(conn *nats.Conn, subject, body string) error {
	request := &nats.Msg{Subject: subject, Data: []byte(body), Header: nats.Header{subjects.HeaderCommandID: {randomWord() + randomWord()}}}
	reply, err := conn.RequestMsg(request, harness.Timeout)
	if err == nil && (reply.Header.Get(subjects.HeaderError) != "" || !bytes.HasPrefix(reply.Data, []byte(`{"position":`))) {
		err = fmt.Errorf("%s was answered with %s", subject, reply.Data)
	}
	return err
}

func randomWord() string { return strconv.FormatUint(rand.Uint64(), 36) }
