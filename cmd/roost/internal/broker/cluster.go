package broker

import (
	"crypto/tls"
	"net/url"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/subjects"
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
	// Log is read only from this server's own copy.
	Log events.Names
}

func (c *Cluster) apply(options *natsserver.Options) error {
	// Each server answers its own clients, so that no client depends on a server that it is not connected to.
	local := &natsserver.SubjectPermission{
		Deny: []string{subjects.CommandRoot + ">", subjects.QueryRoot + ">", c.Log.DirectGet(), c.Log.DirectGet() + ".>"},
	}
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

// Streams is this server's copies of one log's streams, and of those that go with it. It implements cluster.Streams.
type Streams struct {
	server *natsserver.Server
	log    events.Names
	others []string
}

// Streams takes the names of the log, and of any other replicated streams in its account.
func (b *Broker) Streams(log events.Names, others ...string) Streams {
	return Streams{b.server, log, others}
}

// LeadsLog reports whether NATS has elected this server for the log's stream.
func (s Streams) LeadsLog() bool {
	return s.server.JetStreamIsStreamLeader(string(LogAccount), s.log.Stream)
}

// StepDown has another server elected at once, if this one leads.
func (s Streams) StepDown() error {
	return s.server.JetStreamStepdownStream(string(LogAccount), s.log.Stream)
}

// Current says for each replicated stream whether this server's copy has applied all that it knows to be committed.
func (s Streams) Current() map[string]bool {
	current := map[string]bool{subjects.ChangeStream: s.server.JetStreamIsStreamCurrent(string(AdminAccount), subjects.ChangeStream)}
	for _, stream := range append([]string{s.log.Stream, s.log.LeadershipStream}, s.others...) {
		current[stream] = s.server.JetStreamIsStreamCurrent(string(LogAccount), stream)
	}
	return current
}

// LogEnd is the last sequence in this server's copy of the log.
func (s Streams) LogEnd() uint64 {
	info, err := s.server.Jsz(&natsserver.JSzOptions{Account: string(LogAccount), Streams: true})
	if err != nil {
		return 0
	}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			if stream.Name == s.log.Stream {
				return stream.State.LastSeq
			}
		}
	}
	return 0
}
