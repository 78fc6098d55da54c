//go:build linux

package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"
)

const (
	// maxQueries is how many one sandbox may have open. Further ones are dropped, and it asks again.
	maxQueries    = 32
	queryTimeout  = 2 * time.Second
	maxQueryBytes = 4096
)

// NameServers are asked in order. None means those of the worker's /etc/resolv.conf.
type NameServers []netip.AddrPort

func (s NameServers) current() NameServers {
	if len(s) > 0 {
		return s
	}
	text, _ := os.ReadFile("/etc/resolv.conf") // a missing file names no servers
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			if ip, err := netip.ParseAddr(words[1]); err == nil {
				s = append(s, netip.AddrPortFrom(ip, dnsPort))
			}
		}
	}
	return s
}

func (s NameServers) dial(ctx context.Context) (conn net.Conn, err error) {
	err = errors.New("the worker has no name server")
	for _, server := range s.current() {
		dialer := net.Dialer{Timeout: queryTimeout}
		if conn, err = dialer.DialContext(ctx, "tcp", server.String()); err == nil {
			break
		}
	}
	return conn, err
}

// serveDNS passes the sandbox's queries to resolve, without parsing them.
func (n *Network) serveDNS(queries net.PacketConn, resolve func(query []byte) []byte) {
	n.active.Go(func() {
		<-n.ctx.Done()
		_ = queries.Close() // which ends the loop below
	})
	n.active.Go(func() {
		slots := make(chan struct{}, maxQueries)
		for n.ctx.Err() == nil {
			query := make([]byte, maxQueryBytes)
			size, client, err := queries.ReadFrom(query)
			if err != nil || len(slots) == maxQueries {
				continue
			}
			slots <- struct{}{}
			n.active.Go(func() {
				defer func() { <-slots }()
				if reply := resolve(query[:size]); reply != nil {
					_, _ = queries.WriteTo(reply, client) // the sandbox asks again
				}
			})
		}
	})
}

// resolve returns the reply of the first server that gives one, or nil.
func (s NameServers) resolve(ctx context.Context, query []byte) []byte {
	for _, server := range s.current() {
		if reply, err := exchange(ctx, server, query); err == nil {
			return reply
		}
	}
	return nil
}

func exchange(ctx context.Context, server netip.AddrPort, query []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "udp", server.String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	reply := make([]byte, maxQueryBytes)
	size, err := conn.Read(reply)
	return reply[:size], err
}
