package handshake

import (
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
)

// FromMeta reads the Hello in the _meta of a modern request.
func FromMeta(meta jsonrpc.Object) (hello Hello, err error) {
	hello.Version = protocol.V20260728
	if hello.Capabilities, err = boundedObject(meta, protocol.MetaCapabilities); err != nil {
		return Hello{}, err
	}
	hello.Info, err = boundedObject(meta, protocol.MetaClientInfo)
	return hello, err
}

// Modern reports whether h came with a request, and not in initialize.
func (h Hello) Modern() bool { return h.Version >= protocol.V20260728 }

// Meta returns meta with the members by which a modern request says h.
func (h Hello) Meta(meta jsonrpc.Object) jsonrpc.Object {
	return meta.
		With(protocol.MetaVersion, jsonrpc.Quote(string(protocol.V20260728))).
		With(protocol.MetaCapabilities, h.Capabilities).
		With(protocol.MetaClientInfo, h.Info)
}

// Legacy returns h as it can be said in initialize.
func (h Hello) Legacy() Hello {
	if h.Modern() {
		h.Version = protocol.LatestLegacy
	}
	return h
}
