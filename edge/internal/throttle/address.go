package throttle

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// Address returns the client's IP address. Each proxy appends its own peer to
// X-Forwarded-For, so the header is read from its end, and only as far as trusted
// proxies wrote it.
func (t *Throttle) Address(r *http.Request) netip.Addr {
	address := parseAddress(r.RemoteAddr)
	if !t.trusts(address) {
		return address
	}
	hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	for _, text := range slices.Backward(hops) {
		hop := parseAddress(strings.TrimSpace(text))
		if !hop.IsValid() {
			break
		}
		if address = hop; !t.trusts(address) {
			break
		}
	}
	return address
}

func (t *Throttle) trusts(address netip.Addr) bool {
	return slices.ContainsFunc(t.config.TrustedProxies, func(proxies netip.Prefix) bool { return proxies.Contains(address) })
}

// parseAddress takes an address with or without a port. It returns the zero Addr for all else.
func parseAddress(text string) netip.Addr {
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}

// network is what one client can be taken to own: with IPv6 that is a whole /64.
func network(address netip.Addr) netip.Prefix {
	prefix, _ := address.Prefix(min(address.BitLen(), 64)) // fails only for too many bits
	return prefix
}
