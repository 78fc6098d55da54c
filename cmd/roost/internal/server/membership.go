package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	"github.com/roost/roost/cmd/roost/internal/broker"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/commands/shard/cluster"
)

// clustered is what only a server in a cluster has.
type clustered struct {
	trust      *tls.Config
	peers      *cluster.Peers
	peerPort   *listener
	membership datadir.Membership
	member     *cluster.Member
}

func (s *Settings) checkCluster(faults *flagFaults) {
	s.Cluster.Check(faults.add)
	s.Workers.Host.Launch.Sandbox.Private = append(s.Workers.Host.Launch.Sandbox.Private, s.Cluster.Private()...)
	if s.Cluster.On() && !s.Store.Shared() {
		faults.add("snapshot-store", errors.New("is needed in a cluster, or a lost server would take its actors' snapshots with it; give all servers the same s3:// bucket or shared directory"))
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
	case found.Cluster == "" && dir.IsServers():
		return fmt.Errorf("%s belongs to a server without a cluster; to move its data over, use `roost admin backup` and `roost admin restore`", dir)
	case found.Cluster == "":
		found.Cluster, found.Server = settings.Secret.ID(), settings.Own.Name
	case found.Cluster != settings.Secret.ID():
		return fmt.Errorf("%s belongs to another cluster, or --cluster-secret-file is another's; give the right one, or an empty --data-dir", dir)
	case found.Server != settings.Own.Name:
		return fmt.Errorf("%s belongs to server %q, not %q; give each server its own --data-dir", dir, found.Server, settings.Own.Name)
	}
	c := &clustered{membership: found}
	if c.trust, err = settings.Secret.TLS(); err != nil {
		return err
	}
	s.cluster, c.peers = c, cluster.NewPeers(settings, c.trust)
	// It listens before it asks, so that of two which start at once, one hears the other.
	starting := cluster.Handler(found.LogID, http.HandlerFunc(notReady))
	if c.peerPort, err = s.listenWith(ctx, c.trust, "--cluster", settings.Own.Addr(cluster.PeerPort), starting); err != nil {
		return err
	}
	if err := c.peers.CheckLog(ctx, found.LogID); err != nil {
		return fmt.Errorf("%s and another server's data directory belong to different clusters: %w; give the one that is wrong an empty --data-dir", dir, err)
	}
	return dir.SetMembership(found)
}

// bindToLog records which log the directory holds a copy of.
func (s *server) bindToLog() error {
	s.cluster.membership.LogID = s.store.Head().LogID
	return s.settings.DataDir.SetMembership(s.cluster.membership)
}

// routes is nil outside a cluster.
func (c *clustered) routes(settings cluster.Settings) *broker.Cluster {
	if c == nil {
		return nil
	}
	routes := &broker.Cluster{
		ID: settings.Secret.ID(), Server: settings.Own.Name, Host: settings.Own.Host, Port: settings.Own.Port,
		Advertise: settings.Find(settings.Own.Name).Addr(cluster.RoutePort), TLS: c.trust, ElectionTimeout: settings.ElectionTimeout,
	}
	for _, other := range settings.Others() {
		routes.Peers = append(routes.Peers, other.Addr(cluster.RoutePort))
	}
	return routes
}
