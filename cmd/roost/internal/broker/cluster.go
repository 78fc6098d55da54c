package broker

import (
	"crypto/tls"
	"net/url"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers"
)

// Cluster makes a server one of several.
type Cluster struct {
	// ID is the same on all of them.
	ID, Server string
	// Host and Port are listened on. Advertise and Peers are host:port.
	Host      string
	Port      int
	Advertise string
	Peers     []string
	// TLS lets in only the cluster's servers.
	TLS             *tls.Config
	ElectionTimeout time.Duration
}

func (c *Cluster) apply(options *natsserver.Options) error {
	// Each server's doors answer its own clients, so that none depends on a server that it does not talk to.
	local := &natsserver.SubjectPermission{Deny: []string{subjects.CommandRoot + ">", subjects.QueryRoot + ">", events.DirectGet, events.DirectGet + ".>"}}
	options.ServerName = c.Server
	options.Cluster = natsserver.ClusterOpts{
		Name: c.ID, Host: c.Host, Port: c.Port, Advertise: c.Advertise,
		TLSConfig: c.TLS, TLSTimeout: startTimeout.Seconds(),
		Permissions: &natsserver.RoutePermissions{Import: local, Export: local},
		// A route that a partition has cut is dialled anew, or TCP's back-off would outlast the partition.
		PingInterval: c.ElectionTimeout, MaxPingsOut: 3,
	}
	for _, peer := range c.Peers {
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats-route", Host: peer})
	}
	return setElectionTimeout(c.ElectionTimeout)
}

// LeadsLog reports whether NATS has elected this server for the log's stream.
func (b *Broker) LeadsLog() bool {
	return b.server.JetStreamIsStreamLeader(string(LogAccount), events.Stream)
}

// YieldLog has another server elected at once, if this one leads.
func (b *Broker) YieldLog() error {
	return b.server.JetStreamStepdownStream(string(LogAccount), events.Stream)
}

// Copies says for each replicated stream whether this server's copy has applied all that it knows to be committed.
func (b *Broker) Copies() map[string]bool {
	current := map[string]bool{subjects.ChangeStream: b.server.JetStreamIsStreamCurrent(string(AdminAccount), subjects.ChangeStream)}
	for _, stream := range []string{events.Stream, events.ClaimStream, workers.KeyStream} {
		current[stream] = b.server.JetStreamIsStreamCurrent(string(LogAccount), stream)
	}
	return current
}

// LogEnd is the last sequence in this server's copy of the log.
func (b *Broker) LogEnd() uint64 {
	info, err := b.server.Jsz(&natsserver.JSzOptions{Account: string(LogAccount), Streams: true})
	if err != nil {
		return 0
	}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			if stream.Name == events.Stream {
				return stream.State.LastSeq
			}
		}
	}
	return 0
}
