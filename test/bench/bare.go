package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roost/roost/test/internal/harness"
)

// serveBare is the least that a durable command can cost on this design: take
// requests, pack those that wait into one synced message, and reply. It has no
// authentication, decoding, decision, receipt, view or change stream. Without pack
// it appends each request by itself.
func serveBare(ctx context.Context, addr, dir string, pack bool) error {
	at, err := netip.ParseAddrPort(addr)
	if err != nil {
		return err
	}
	server, err := natsserver.NewServer(&natsserver.Options{
		Host: at.Addr().String(), Port: int(at.Port()), NoSigs: true, JetStream: true, StoreDir: dir, SyncAlways: true,
	})
	if err != nil {
		return err
	}
	server.Start()
	defer server.Shutdown()
	if !server.ReadyForConnections(harness.Patience) {
		return errors.New("NATS did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(server))
	if err != nil {
		return err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "log"}); err != nil {
		return err
	}
	requests := make(chan *nats.Msg, 8192)
	if _, err := conn.ChanSubscribe("roost.cmd.>", requests); err != nil {
		return err
	}
	for sequence := uint64(0); ; sequence++ {
		select {
		case <-ctx.Done():
			return nil
		case first := <-requests:
			batch := []*nats.Msg{first}
			for pack && len(requests) > 0 {
				batch = append(batch, <-requests)
			}
			if err := appendAndReply(ctx, js, sequence, batch); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}

func appendAndReply(ctx context.Context, js jetstream.JetStream, sequence uint64, batch []*nats.Msg) error {
	var packed []byte
	for _, request := range batch {
		packed = append(binary.AppendUvarint(packed, uint64(len(request.Data))), request.Data...)
	}
	if _, err := js.Publish(ctx, "log", packed, jetstream.WithExpectLastSequence(sequence)); err != nil {
		return err
	}
	reply := fmt.Appendf(nil, `{"position":"%d"}`, sequence+1)
	for _, request := range batch {
		if err := request.Respond(reply); err != nil {
			return err
		}
	}
	return nil
}
