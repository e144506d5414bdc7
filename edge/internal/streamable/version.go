package streamable

import (
	"cmp"

	"github.com/holdfast-mcp/holdfast/edge/internal/refusal"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
)

const (
	firstModern        protocol.Version = "2026-07-28"
	metaVersionKey                      = "io.modelcontextprotocol/protocolVersion"
	codeHeaderMismatch jsonrpc.Code     = -32020
)

// requireLegacy refuses a POST of the era that has no initialize.
func (x *exchange) requireLegacy() error {
	for _, message := range x.messages() {
		if err := x.requireLegacyMessage(message); err != nil {
			return err
		}
	}
	return nil
}

func (x *exchange) requireLegacyMessage(message jsonrpc.Message) error {
	header := x.headerVersion()
	meta, named := metaVersion(message)
	switch {
	case named && header != "" && header != meta:
		return refusal.VersionMismatch.Wrap(jsonrpc.Errorf(codeHeaderMismatch,
			"the MCP-Protocol-Version header says %.40q but _meta says %.40q", header, meta))
	case named:
		return unsupportedVersion(meta)
	case header != "" && !header.IsLegacy() && x.sessionID == "":
		return unsupportedVersion(header)
	default:
		return nil
	}
}

// metaVersion leaves params that cannot be read for dispatch to refuse.
func metaVersion(message jsonrpc.Message) (protocol.Version, bool) {
	params, _ := message.Params()
	meta, _ := params.Object("_meta")
	version, named := meta.Text(metaVersionKey)
	return protocol.Version(version), named
}

// checkSessionVersion lets the newest version pass, because some clients put it
// in the header whatever their session speaks.
func (x *exchange) checkSessionVersion() error {
	if header := x.headerVersion(); header != "" && !header.IsLegacy() && header != firstModern {
		return unsupportedVersion(header)
	}
	return nil
}

// unsupportedVersion avoids the newer era's code for this, which would tell a
// client to try another version of that era rather than initialize.
func unsupportedVersion(version protocol.Version) error {
	return refusal.VersionUnsupported.Errorf("unsupported protocol version %.40q: send initialize, with one of %v", version, protocol.LegacyVersions())
}

// version is what the client speaks. Without a session or a header, the
// specification says to assume the first revision of this transport.
func (x *exchange) version() protocol.Version {
	return cmp.Or(protocol.Version(x.session.GetHandshake().GetProtocolVersion()), x.headerVersion(), protocol.V20250326)
}

// takesPriming reports whether the client can read an event with no data.
func (x *exchange) takesPriming() bool { return !x.overSSE && x.version() >= protocol.V20251125 }
