package stack

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// The range lies below the ports that systems hand to outgoing connections.
const firstPort, ports = 10000, 6000

// Reserve returns a loopback address that is the test's until it ends, even
// while nothing listens there. The claim is a UDP socket on the same port, which
// other tests see whatever process they run in.
func Reserve(t testing.TB) string {
	t.Helper()
	for range ports {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.N(ports)))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if probe, err := net.Listen("tcp", address); err == nil {
			probe.Close()
			return address
		}
	}
	t.Fatal("found no free port on loopback")
	return ""
}
