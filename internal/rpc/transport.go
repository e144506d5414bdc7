package rpc

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"

	"github.com/holdfast-mcp/holdfast/internal/certs"
)

// strangerBytes is all that a connection may send until one of its calls has a
// credential. It bounds health checks, since gRPC has one message limit for all
// methods, and is enough for thousands of them.
const strangerBytes = 1 << 20

// Transport returns gRPC credentials that use mutual's latest files for each new
// connection, or no TLS if it is nil.
func Transport(mutual *certs.Mutual) credentials.TransportCredentials {
	t := transport{mutual: mutual}
	t.TransportCredentials = t.latest()
	return t
}

type transport struct {
	credentials.TransportCredentials
	mutual *certs.Mutual
}

func (t transport) latest() credentials.TransportCredentials {
	if t.mutual == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(t.mutual.Config())
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func (t transport) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.latest().ClientHandshake(ctx, certs.RoleName, raw)
}

func (t transport) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := t.latest().ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	metered := &meteredConn{Conn: conn}
	return metered, meteredInfo{info, metered}, nil
}

// A meteredConn fails once a stranger has sent too much.
type meteredConn struct {
	net.Conn
	trusted  atomic.Bool
	received int
}

func (c *meteredConn) Read(p []byte) (int, error) {
	if c.trusted.Load() {
		return c.Conn.Read(p)
	}
	if c.received >= strangerBytes {
		return 0, errors.New("too much was sent without a credential")
	}
	n, err := c.Conn.Read(p)
	c.received += n
	return n, err
}

// meteredInfo leads from a call to its connection.
type meteredInfo struct {
	credentials.AuthInfo
	conn *meteredConn
}

// trustConnection lifts the limit from the connection of a call.
func trustConnection(ctx context.Context) {
	if caller, ok := peer.FromContext(ctx); ok {
		if info, ok := caller.AuthInfo.(meteredInfo); ok {
			info.conn.trusted.Store(true)
		}
	}
}
