package network

import "net/netip"

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// These lie in the global range: protocol assignments with Teredo, and 6to4. Both tunnel to IPv4 addresses.
	specialIPv6, sixToFour = netip.MustParsePrefix("2001::/23"), netip.MustParsePrefix("2002::/16")
	nat64                  = netip.MustParsePrefix("64:ff9b::/96")
)

// IsPublic reports whether an address is on the internet, and not this machine's own.
func IsPublic(ip netip.Addr) (bool, error) {
	own, err := ownAddresses()
	return err == nil && isPublic(ip, own), err
}

func isPublic(ip netip.Addr, own []netip.Addr) bool {
	ip = ip.Unmap()
	if nat64.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	if ip.Is6() && (!globalIPv6.Contains(ip) || specialIPv6.Contains(ip) || sixToFour.Contains(ip)) {
		return false
	}
	return Policy{internet: true}.allows(netip.AddrPortFrom(ip, 0), own)
}
