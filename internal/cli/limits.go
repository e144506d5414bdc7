package cli

import (
	"fmt"
	"net/netip"

	"github.com/spf13/pflag"

	"github.com/holdfast-mcp/holdfast/edge"
	"github.com/holdfast-mcp/holdfast/internal/ratelimit"
)

var (
	rate     = kind[string]{"RATE", checkRate}
	networks = kind[[]netip.Prefix]{"CIDR,…", listOf(parseNetwork)}
)

func addLimitFlags(flags *pflag.FlagSet, config *edge.Config) {
	rate.add(flags, &config.RateLimit, "rate-limit", ratelimit.Off, "how many requests a user may make, such as 600/m")
	rate.add(flags, &config.AnonymousRateLimit, "anonymous-rate-limit", "600/m", "how often an address may call each endpoint that needs no token, or send an unknown one")
	count.add(flags, &config.MaxSessionlessCalls, "max-sessionless-calls", "4096", "how many calls a user may have open outside sessions")
	networks.add(flags, &config.TrustedProxies, "trusted-proxy", "", "the proxies whose X-Forwarded-For is believed")
}

func checkRate(text string) (string, error) {
	_, err := ratelimit.ParseRate(text)
	return text, err
}

func parseNetwork(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		address = address.Unmap()
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%q is not an IP address, or a network such as 10.0.0.0/8", text)
	}
	return network, nil
}
