package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/test/internal/harness"
)

// serveBare is the least that a durable command can cost on this design: take
// requests, pack those that wait into one synced message, and reply. It has no
// authentication, decoding, decision, receipt, view or change stream.
func serveBare(ctx context.Context, addr, dir string) error {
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
	if !server.ReadyForConnections(harness.Timeout) {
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
			for len(requests) > 0 {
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

// startBare returns a contender that is sent the same commands as Roost.
func (o options) startBare(ctx context.Context) (_ contender, stop func(), err error) {
	addr, err := harness.FreeAddr()
	if err != nil {
		return contender{}, nil, err
	}
	process := exec.CommandContext(ctx, o.path("bare"), "--serve-bare", addr, "--dir", o.path("bare-data"))
	process.Stderr = os.Stderr
	if err := process.Start(); err != nil {
		return contender{}, nil, err
	}
	var clients actorSet
	stop = func() {
		clients.conns.close()
		_ = process.Process.Kill() // its data is thrown away
		_ = process.Wait()
	}
	err = harness.Await("the bare server", func() (bool, error) {
		probe, err := dial("nats://"+addr, 1)
		defer probe.close()
		return err == nil && send(probe[0], "roost.cmd.ready", "{}") == nil, nil
	})
	if err == nil {
		clients.conns, err = dial("nats://"+addr, sharedConnections)
	}
	if err != nil {
		stop()
	}
	return clients.contender("a bare append loop", codec.JSON, process.Process.Pid), stop, err
}
