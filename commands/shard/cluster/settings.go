package cluster

import (
	"errors"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/roost/roost/proto/syntax/names"
)

// Port is one of a server's three ports, as an offset from the one in --cluster.
type Port int

// The ports are for NATS's routes, for HTTP between the servers, and for the server's own worker.
const (
	RoutePort Port = iota
	PeerPort
	WorkerPort
)

// Server is one entry of --cluster.
type Server struct {
	Name, Host string
	Port       int
}

// Addr is host:port.
func (s Server) Addr(port Port) string {
	return net.JoinHostPort(s.Host, strconv.Itoa(s.Port+int(port)))
}

// Settings are the server's flags for a cluster.
type Settings struct {
	ElectionTimeout, FailoverWait time.Duration

	list, name, listen, secretFile string

	// Check sets these. Own has the host that is listened on.
	Servers []Server
	Own     Server
	Secret  Secret
}

const minElectionTimeout = 100 * time.Millisecond

// Bind adds the flags.
func (s *Settings) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&s.list, "cluster", "",
		"three or five servers, this one too, as NAME=HOST:PORT,…; each also uses the two ports after its own")
	flags.StringVar(&s.name, "cluster-name", "", "which of them this server is")
	flags.StringVar(&s.secretFile, "cluster-secret-file", "", "a file with the secret that they share, of 32 characters or more")
	flags.StringVar(&s.listen, "cluster-listen", "", "host on which to listen for them (default: this server's in --cluster)")
	flags.DurationVar(&s.ElectionTimeout, "election-timeout", time.Second, "how long the writer may be silent before another is elected")
	flags.DurationVar(&s.FailoverWait, "failover-wait", 5*time.Second, "how long a command or a read may wait for there to be a writer")
}

// On reports whether the server is in a cluster.
func (s *Settings) On() bool { return s.list != "" }

// Check reads the secret, and reports each flag that cannot be used.
func (s *Settings) Check(report func(flag string, err error)) {
	if !s.On() {
		if s.name+s.secretFile+s.listen != "" {
			report("cluster", errors.New("is needed beside the other --cluster-… flags"))
		}
		return
	}
	var err error
	s.Servers, err = parseServers(s.list)
	s.Own = s.Find(s.name)
	if err != nil {
		report("cluster", err)
	} else if s.Own.Name == "" {
		report("cluster-name", fmt.Errorf("must be one of the names in --cluster, not %q", s.name))
	}
	if s.listen != "" {
		s.Own.Host = s.listen
	}
	if s.Secret, err = readSecret(s.secretFile); err != nil {
		report("cluster-secret-file", err)
	}
	if s.ElectionTimeout < minElectionTimeout {
		report("election-timeout", fmt.Errorf("must be at least %s", minElectionTimeout))
	}
}

// Private returns the paths that no sandbox may see.
func (s *Settings) Private() []string {
	if path, err := filepath.Abs(s.secretFile); err == nil && s.secretFile != "" {
		return []string{path}
	}
	return nil
}

// Find returns the zero value for a name that is not in the cluster.
func (s *Settings) Find(name string) Server {
	if i := slices.IndexFunc(s.Servers, func(server Server) bool { return server.Name == name }); i >= 0 {
		return s.Servers[i]
	}
	return Server{}
}

// Others is all servers but this one.
func (s *Settings) Others() []Server {
	return slices.DeleteFunc(slices.Clone(s.Servers), func(server Server) bool { return server.Name == s.Own.Name })
}

func parseServers(list string) (servers []Server, _ error) {
	for entry := range strings.SplitSeq(list, ",") {
		name, addr, _ := strings.Cut(strings.TrimSpace(entry), "=")
		host, portText, _ := net.SplitHostPort(addr)
		port, err := strconv.Atoi(portText)
		if err != nil || host == "" || port < 1 || port+int(WorkerPort) > math.MaxUint16 {
			return nil, fmt.Errorf("%q is not NAME=HOST:PORT", entry)
		}
		if err := names.Check(name); err != nil {
			return nil, fmt.Errorf("the name %q %w", name, err)
		}
		for _, other := range servers {
			if other.Name == name {
				return nil, fmt.Errorf("%q is there twice", name)
			}
			if other.Host == host && max(port-other.Port, other.Port-port) <= int(WorkerPort) {
				return nil, fmt.Errorf("%q and %q would share a port: each uses its own and the two after it", other.Name, name)
			}
		}
		servers = append(servers, Server{name, host, port})
	}
	if len(servers) != 3 && len(servers) != 5 {
		return nil, fmt.Errorf("names %d servers; a cluster has three, to outlive one, or five, to outlive two", len(servers))
	}
	return servers, nil
}
