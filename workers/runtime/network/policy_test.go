package network

import (
	"net/netip"
	"slices"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// It only judges addresses, and connects to none.
func TestPolicy(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("10.0.0.1")}
	all := []string{
		"203.0.113.7:443", "203.0.113.1:443", "10.0.0.1:5432", "10.0.0.1:7070", "10.0.0.2:5432", "192.168.1.1:80", "100.100.0.1:80",
		"169.254.1.1:80", "127.0.0.1:80", "0.0.0.0:80", "224.0.0.1:80", "255.255.255.255:80",
	}
	for name, c := range map[string]struct {
		outbound *v1.Outbound
		want     []string
	}{
		"nothing":      {nil, nil},
		"the internet": {&v1.Outbound{Internet: true}, all[:1]},
		"a network":    {&v1.Outbound{Allow: []string{"10.0.0.9/8"}}, all[4:5]},
		"an address":   {&v1.Outbound{Allow: []string{"10.0.0.1", "10.0.0.2"}}, all[4:5]},
		"a service":    {&v1.Outbound{Allow: []string{"10.0.0.1:5432", "0.0.0.0:80"}}, all[2:3]},
		"everything":   {&v1.Outbound{Allow: []string{"0.0.0.0/0"}}, []string{all[0], all[4], all[5], all[6]}},
	} {
		got := slices.DeleteFunc(slices.Clone(all), func(to string) bool { return !PolicyOf(c.outbound).allows(netip.MustParseAddrPort(to), own) })
		if !slices.Equal(got, c.want) {
			t.Errorf("%s allows %q, want %q", name, got, c.want)
		}
	}
}
