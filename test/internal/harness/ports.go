package harness

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
)

// Ports come from below the range that the kernel hands out, so that nothing else
// is given one while its server is down between two starts.
const (
	firstPort = 10000
	portCount = 20000
	loopback  = "127.0.0.1"
)

var (
	portOffset = rand.Int64N(portCount)
	portsTried atomic.Int64
	// reservations has a UDP socket for each TCP port that this process has given out, so that suites which run at once share none.
	reservations sync.Map
)

// FreeAddr returns a loopback address that no running test process has returned.
func FreeAddr() (string, error) { return freeRange(loopback, 1) }

// freeRange returns the first of some ports in a row.
func freeRange(host string, count int64) (string, error) {
	for range 1000 {
		first := firstPort + (portOffset+portsTried.Add(count)-count+1)%portCount
		free := first+count <= firstPort+portCount
		for port := first; port < first+count && free; port++ {
			free = reserve(int(port))
		}
		if free {
			return net.JoinHostPort(host, fmt.Sprint(first)), nil
		}
	}
	return "", errors.New("no port is free")
}

// reserve reports whether a port is free, and then keeps it from other test processes until this one ends.
func reserve(port int) bool {
	ip := net.ParseIP(loopback)
	reservation, err := net.ListenUDP("udp", &net.UDPAddr{IP: ip, Port: port})
	if err != nil {
		return false
	}
	reservations.Store(port, reservation)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: port})
	return err == nil && listener.Close() == nil
}

func (s *Server) choosePorts() error {
	for url, scheme := range map[*string]string{&s.NATSURL: "nats", &s.HTTPURL: "http", &s.RouterURL: "http"} {
		if *url != "" {
			continue
		}
		addr, err := freeRange(cmp.Or(s.Host, loopback), 1)
		if err != nil {
			return err
		}
		*url = fmt.Sprintf("%s://%s", scheme, addr)
	}
	return nil
}
