package server

import (
	"net"
	"testing"
)

func TestOnlyLoopbackOrAFlagOpensTheBoskosDoor(t *testing.T) {
	for ip, loopback := range map[string]bool{"127.0.0.1": true, "::1": true, "0.0.0.0": false, "::": false, "": false, "192.0.2.1": false} {
		for _, open := range []bool{false, true} {
			valid, err := (&PoolSettings{BoskosOpen: open}).passwordCheck(&net.TCPAddr{IP: net.ParseIP(ip)}, credentialOf("token"))
			if err != nil || (valid == nil) != (loopback || open) || valid != nil && (!valid("token") || valid("")) {
				t.Errorf("on %q with --boskos-open=%t the door is open: %t (%v)", ip, open, valid == nil, err)
			}
		}
	}
}
