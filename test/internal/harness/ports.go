package harness

import (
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
)

var (
	portOffset = rand.Int64N(portCount)
	portsTried atomic.Int64
)

// FreeAddr returns a loopback address that this process has not returned before.
func FreeAddr() (string, error) {
	for range 1000 {
		addr := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(firstPort + (portOffset+portsTried.Add(1))%portCount)}
		if listener, err := net.ListenTCP("tcp", addr); err == nil {
			return addr.String(), listener.Close()
		}
	}
	return "", errors.New("no port is free")
}

func (s *Server) choosePorts() error {
	for url, scheme := range map[*string]string{&s.NATSURL: "nats", &s.HTTPURL: "http", &s.RouterURL: "http"} {
		if *url != "" {
			continue
		}
		addr, err := FreeAddr()
		if err != nil {
			return err
		}
		*url = fmt.Sprintf("%s://%s", scheme, addr)
	}
	return nil
}
