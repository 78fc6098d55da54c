package network

import (
	"net"
	"net/netip"
	"slices"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

// Policy says where a sandbox may connect to.
type Policy struct {
	internet bool
	allowed  []sandboxes.Destination
}

// PolicyOf reads the outbound rules of a spec, which the server has validated.
func PolicyOf(outbound *v1.Outbound) Policy {
	p := Policy{internet: outbound.GetInternet()}
	for _, text := range outbound.GetAllow() {
		if destination, err := sandboxes.ParseDestination(text); err == nil {
			p.allowed = append(p.allowed, destination)
		}
	}
	return p
}

// Open reports whether the policy allows anything.
func (p Policy) Open() bool { return p.internet || len(p.allowed) > 0 }

// notPublic are the ranges that net/netip takes for global, though they are not: "this
// network", carriers' and clouds' shared space, protocol assignments, benchmarking, the
// reserved rest, and Azure's address for its hosts' services.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("168.63.129.16/32"),
}

// allows reports whether a sandbox may connect to an address. The worker's own addresses, given in own, and link-local
// ones, where clouds hand out credentials, are allowed only by a rule for that very address and port.
func (p Policy) allows(to netip.AddrPort, own []netip.Addr) bool {
	ip := to.Addr()
	if slices.Contains(p.allowed, sandboxes.Destination{Network: netip.PrefixFrom(ip, ip.BitLen()), Port: to.Port()}) {
		return !ip.IsUnspecified()
	}
	if !ip.IsGlobalUnicast() || slices.Contains(own, ip) {
		return false
	}
	public := !ip.IsPrivate() && !slices.ContainsFunc(notPublic, func(network netip.Prefix) bool { return network.Contains(ip) })
	if p.internet && public {
		return true
	}
	return slices.ContainsFunc(p.allowed, func(d sandboxes.Destination) bool { return d.Port == 0 && d.Network.Contains(ip) })
}

func ownAddresses() (own []netip.Addr, _ error) {
	all, err := net.InterfaceAddrs()
	for _, address := range all {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own, err
}
