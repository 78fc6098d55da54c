package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	"github.com/roost/roost/cmd/roost/internal/broker"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/commands/shard"
	"github.com/roost/roost/commands/shard/cluster"
	"github.com/roost/roost/events"
	"github.com/roost/roost/workers"
	"github.com/roost/roost/workers/keys"
)

// clustered is what only a server in a cluster has.
type clustered struct {
	// trust is the TLS between the servers.
	trust      *tls.Config
	peers      *cluster.Peers
	peerPort   *listener
	membership datadir.Membership
}

func (s *Settings) checkCluster(errs *flagErrors) {
	s.Cluster.Check(errs.add)
	s.Workers.Host.Launch.Sandbox.Private = append(s.Workers.Host.Launch.Sandbox.Private, s.Cluster.Private()...)
	if s.Cluster.On() && !s.Store.Shared() {
		errs.add("snapshot-store", errors.New("is needed in a cluster, or a lost server would take its actors' snapshots with it; "+
			"give all servers the same s3:// bucket or shared directory"))
	}
}

// checkMembership refuses a data directory that NATS would mix into a log which is not its own.
func (s *server) checkMembership(ctx context.Context) error {
	dir, settings := s.settings.DataDir, s.settings.Cluster
	found, err := dir.Membership()
	switch {
	case err != nil:
		return err
	case !settings.On() && found.Cluster != "":
		return fmt.Errorf("%s belongs to server %q of a cluster; start it with its --cluster flags", dir, found.Server)
	case !settings.On():
		return nil
	case found.Cluster == "" && dir.HasLog():
		return fmt.Errorf("%s belongs to a server without a cluster; to move its data over, "+
			"use `roost admin backup` and `roost admin restore`", dir)
	case found.Cluster == "":
		found.Cluster, found.Server = settings.Secret.ID(), settings.Own.Name
	case found.Cluster != settings.Secret.ID():
		return fmt.Errorf("%s belongs to another cluster, or --cluster-secret-file is another's; "+
			"give the right one, or an empty --data-dir", dir)
	case found.Server != settings.Own.Name:
		return fmt.Errorf("%s belongs to server %q, not %q; give each server its own --data-dir", dir, found.Server, settings.Own.Name)
	}
	c := &clustered{membership: found}
	if c.trust, err = settings.Secret.TLS(); err != nil {
		return err
	}
	s.cluster, c.peers = c, cluster.NewPeers(settings, c.trust)
	// It listens before it asks the others for their logs, so that if two servers start at once, one of them hears the other.
	starting := cluster.Handler(found.LogID, http.HandlerFunc(notReady))
	if c.peerPort, err = s.listenWith(ctx, c.trust, "--cluster", settings.Own.Addr(cluster.PeerPort), starting); err != nil {
		return err
	}
	if err := c.peers.CheckLog(ctx, found.LogID); err != nil {
		return fmt.Errorf("%s and another server's data directory belong to different clusters: %w; "+
			"give the one that is wrong an empty --data-dir", dir, err)
	}
	return dir.SetMembership(found)
}

// joinCluster makes the keys, the writer and the elector of a server in a cluster.
func (s *server) joinCluster(ctx context.Context) (shard.Elector, error) {
	settings, log := s.settings.Cluster, s.storage.log
	conn, err := s.storage.broker.Connect(broker.LogAccount, "peers")
	if err != nil {
		return nil, err
	}
	err = settings.RetryUntilMajority(ctx, s.logger, func(ctx context.Context) (err error) {
		if err := log.OpenLeadership(ctx); err != nil {
			return err
		}
		s.keys, err = openSharedKeys(ctx, s.settings.DataDir.Keys(), keys.StreamConfig{
			Conn: conn, Copies: len(settings.Servers), WrappingKey: settings.Secret.WrappingKey(), Timeout: settings.FailoverWait,
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	s.writer = s.newWriter()
	joined, leave := context.WithCancel(context.WithoutCancel(ctx))
	s.undo.addFunc(leave)
	member, err := cluster.Join(joined, cluster.Config{
		Settings: settings, Streams: s.storage.broker.Streams(events.DefaultNames(), keys.StreamName),
		Conn: conn, Log: log, Store: s.store, Writer: s.writer,
		LogTimeout: s.settings.LogTimeout, LogRetryBudget: s.settings.LogRetryBudget, Describe: s.describe, Logger: s.logger.Named("cluster"),
	})
	if err != nil {
		return nil, err
	}
	s.members = member
	atLeader := func(here http.Handler) http.Handler { return s.cluster.peers.AtLeader(member, here) }
	s.workersCluster = &workers.Cluster{Conn: conn, AtWriter: atLeader}
	registerMember(s.metrics, member, log)
	s.background(ctx, s.watchPeersDisks)
	s.background(ctx, member.WatchLogCopy)
	return member, nil
}

// servePeers opens the API to the other servers, if there are any, and to this one's own worker.
func (s *server) servePeers(ctx context.Context, api http.Handler) error {
	if s.cluster == nil {
		return nil
	}
	s.cluster.peerPort.serve(cluster.Handler(s.cluster.membership.LogID, api))
	return s.startOwnWorker(ctx)
}

// rememberLog records which log the data directory holds a copy of. It does nothing outside a cluster.
func (c *clustered) rememberLog(dir datadir.Dir, logID string) error {
	if c == nil {
		return nil
	}
	c.membership.LogID = logID
	return dir.SetMembership(c.membership)
}

// routes is nil outside a cluster.
func (c *clustered) routes(settings cluster.Settings) *broker.Cluster {
	if c == nil {
		return nil
	}
	routes := &broker.Cluster{
		ID: settings.Secret.ID(), Server: settings.Own.Name, Host: settings.Own.Host, Port: settings.Own.Port,
		Advertise: settings.Find(settings.Own.Name).Addr(cluster.RoutePort),
		TLS:       c.trust, ElectionTimeout: settings.ElectionTimeout, Log: events.DefaultNames(),
	}
	for _, other := range settings.Others() {
		routes.Peers = append(routes.Peers, other.Addr(cluster.RoutePort))
	}
	return routes
}
