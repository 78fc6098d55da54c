package network

import (
	"net/netip"
	"strings"
	"testing"
)

func TestWhichAddressesArePublic(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("2001:db8::7")}
	for want, addresses := range map[bool]string{
		true: "203.0.113.8 ::ffff:203.0.113.8 2001:db8::8 64:ff9b::203.0.113.8",
		false: `203.0.113.7 ::ffff:203.0.113.7 2001:db8::7 0.0.0.0 127.0.0.1 10.0.0.1 100.64.0.1 169.254.169.254 168.63.129.16 224.0.0.1
			:: ::1 ::ffff:127.0.0.1 ::10.0.0.1 fe80::1 fe80::1%eth0 fec0::1 fd00:ec2::254 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isPublic(netip.MustParseAddr(address), own) != want {
				t.Errorf("%s: public should be %v", address, want)
			}
		}
	}
}
