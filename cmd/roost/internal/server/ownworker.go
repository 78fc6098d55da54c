package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"

	"go.uber.org/zap"

	"github.com/roost/roost/commands/shard/cluster"
	"github.com/roost/roost/proto/sys/tlsfiles"
	"github.com/roost/roost/workers"
)

// startOwnWorker runs a cluster server's worker under the server's name. Any server may become the writer, so this worker
// holds a lease and joins over the network as others do: through the server's own port for peers, which leads to the writer.
func (s *server) startOwnWorker(ctx context.Context) error {
	settings, dir := s.settings.Cluster, s.settings.DataDir
	if s.settings.Workers.Host.Slots == 0 {
		return nil
	}
	diskID, _, err := dir.WorkerIdentity()
	if err != nil {
		return err
	}
	serving, certificate, err := tlsfiles.Ephemeral()
	if err != nil {
		return err
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Own.Addr(cluster.WorkerPort))
	if err != nil {
		return fmt.Errorf("%w; choose another port in --cluster", err)
	}
	config := workers.RemoteConfig{
		HostSettings: s.settings.Workers.Host, Name: settings.Own.Name, Dir: dir.Worker(), DiskID: diskID,
		Joined:    func(string) error { return nil },
		ServerURL: urlOf("https", s.cluster.peerPort.addr), Token: s.admin.token, Trust: s.cluster.trust, Successor: true,
		Listener: tls.NewListener(socket, serving), Certificate: certificate,
		Advertise: settings.Find(settings.Own.Name).Addr(cluster.WorkerPort),
		Rest:      http.NotFoundHandler(), ShutdownTimeout: s.settings.ShutdownTimeout, Logger: s.logger.Named("worker"), Metrics: s.metrics,
	}
	s.background(ctx, func(ctx context.Context) error {
		err := workers.RunRemote(ctx, config)
		if err != nil && ctx.Err() != nil {
			s.logger.Warn("the server's worker did not stop in order", zap.Error(err))
			return nil //nolint:nilerr // the last servers of a cluster to stop have no writer left
		}
		return err
	})
	return nil
}
