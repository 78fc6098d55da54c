package harness

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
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
)

// FreeAddr returns a loopback address that this process has not returned before.
func FreeAddr() (string, error) { return freeRange(loopback, 1) }

// freeRange returns the first of some ports in a row.
func freeRange(host string, count int64) (string, error) {
	for range 1000 {
		first := firstPort + (portOffset+portsTried.Add(count)-count+1)%portCount
		free := first+count <= firstPort+portCount
		for port := first; port < first+count && free; port++ {
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
			free = err == nil && listener.Close() == nil
		}
		if free {
			return net.JoinHostPort(host, fmt.Sprint(first)), nil
		}
	}
	return "", errors.New("no port is free")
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
