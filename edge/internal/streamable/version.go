package streamable

import (
	"cmp"

	"github.com/holdfast-mcp/holdfast/edge/internal/refusal"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
)

// checkSessionVersion lets the newest version pass, because some clients put it
// in the header whatever their session speaks.
func (x *exchange) checkSessionVersion() error {
	if header := x.namedVersion; header != "" && !header.IsLegacy() && header != protocol.V20260728 {
		return refusal.VersionUnsupported.Errorf("unsupported protocol version %.40q: in a session, send one of %v", header, protocol.LegacyVersions())
	}
	return nil
}

// version is what the client speaks. Without a session or a header, the
// specification says to assume the first revision of this transport.
func (x *exchange) version() protocol.Version {
	return cmp.Or(protocol.Version(x.session.GetHandshake().GetProtocolVersion()), x.namedVersion, protocol.V20250326)
}

// takesPriming reports whether the client can read an event with no data.
func (x *exchange) takesPriming() bool { return !x.overSSE && x.version() >= protocol.V20251125 }
