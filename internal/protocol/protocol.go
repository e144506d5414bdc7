// Package protocol names the MCP revisions, and the few methods that both the
// edge and dispatch must recognise.
package protocol

import "slices"

// A Version is an MCP revision. Versions are dates, so they compare in order.
type Version string

// The revisions that begin with initialize.
const (
	V20241105 Version = "2024-11-05"
	V20250326 Version = "2025-03-26"
	V20250618 Version = "2025-06-18"
	V20251125 Version = "2025-11-25"

	LatestLegacy = V20251125
)

// V20260728 is the revision without sessions, where each request says in its
// _meta who is calling.
const V20260728 Version = "2026-07-28"

// The members of a modern message's _meta.
const (
	MetaVersion        = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities   = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo     = "io.modelcontextprotocol/clientInfo"
	MetaLogLevel       = "io.modelcontextprotocol/logLevel"
	MetaServerInfo     = "io.modelcontextprotocol/serverInfo"
	MetaSubscriptionID = "io.modelcontextprotocol/subscriptionId"
)

// LegacyVersions lists the revisions that begin with initialize, newest first.
func LegacyVersions() []Version {
	return []Version{V20251125, V20250618, V20250326, V20241105}
}

// Versions lists every revision that Holdfast speaks, newest first.
func Versions() []Version { return append([]Version{V20260728}, LegacyVersions()...) }

// IsLegacy reports whether v is a known revision that begins with initialize.
func (v Version) IsLegacy() bool { return slices.Contains(LegacyVersions(), v) }

// Methods that change how the edge handles a message.
const (
	MethodInitialize = "initialize"
	MethodCancelled  = "notifications/cancelled"
	MethodListen     = "subscriptions/listen"
)
