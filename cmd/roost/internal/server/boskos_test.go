package server

import (
	"net"
	"net/http"
	"testing"
)

func TestOnlyLoopbackOrAFlagOpensTheBoskosListener(t *testing.T) {
	for ip, loopback := range map[string]bool{"127.0.0.1": true, "::1": true, "0.0.0.0": false, "::": false, "": false, "192.0.2.1": false} {
		for _, open := range []bool{false, true} {
			callerOf, isOpen, err := (&PoolSettings{BoskosOpen: open}).boskosCaller(&net.TCPAddr{IP: net.ParseIP(ip)})
			if err != nil || isOpen != (loopback || open) || callerOf(&http.Request{}).Known() != isOpen {
				t.Errorf("on %q with --boskos-open=%t the listener is open: %t (%v)", ip, open, isOpen, err)
			}
		}
	}
}
