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
