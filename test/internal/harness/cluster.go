package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// clusterPorts is how many a server takes, from the one in --cluster on.
const clusterPorts = 3

// Cluster is servers s0, s1, … that share a snapshot store.
type Cluster struct {
	Servers []*Server
	// Addrs are their entries in --cluster.
	Addrs      []string
	SecretFile string
}

// NewCluster returns one that is not started. Hosts has an address for each server. Flags outrank the cluster's own.
func NewCluster(binary, dir string, hosts []string, flags ...string) (*Cluster, error) {
	c := &Cluster{SecretFile: filepath.Join(dir, "secret")}
	var entries []string
	for i, host := range hosts {
		addr, err := freeRange(host, clusterPorts)
		if err != nil {
			return nil, err
		}
		c.Addrs, entries = append(c.Addrs, addr), append(entries, fmt.Sprintf("s%d=%s", i, addr))
	}
	for i, host := range hosts {
		name := fmt.Sprint("s", i)
		s := &Server{Binary: binary, DataDir: filepath.Join(dir, name), Host: host, Flags: slices.Concat([]string{
			"--cluster-name", name, "--cluster", strings.Join(entries, ","), "--cluster-secret-file", c.SecretFile, "--snapshot-store", filepath.Join(dir, "store"),
		}, flags)}
		if err := s.choosePorts(); err != nil {
			return nil, err
		}
		c.Servers = append(c.Servers, s)
	}
	return c, errors.Join(os.Mkdir(filepath.Join(dir, "store"), 0o700), os.WriteFile(c.SecretFile, []byte(rand.Text()+rand.Text()+"\n"), 0o600))
}

// Start starts those that are down, all at once, since none is ready without a majority.
func (c *Cluster) Start(ctx context.Context) error {
	var starts errgroup.Group
	for _, s := range c.Servers {
		if !s.Running() {
			starts.Go(func() error { return s.Start(ctx) })
		}
	}
	return starts.Wait()
}

// URLs has one of each server's between commas, beginning with that of the first.
func (c *Cluster) URLs(first int, of func(*Server) string) string {
	urls := make([]string, len(c.Servers))
	for i := range urls {
		urls[i] = of(c.Servers[(first+i)%len(urls)])
	}
	return strings.Join(urls, ",")
}

// HTTPURL is for Cluster.URLs.
func HTTPURL(s *Server) string { return s.HTTPURL }

// NATSURL is for Cluster.URLs.
func NATSURL(s *Server) string { return s.NATSURL }
