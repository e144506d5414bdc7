package main

import (
	"net"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"
)

func (l *lab) peers() string { return filepath.Join(l.root, "test", "bench", "peers") }

func goPeer(name string) subject {
	return subject{name: name, start: func(l *lab) (*server, error) {
		binary, address := filepath.Join(l.dir, "peers"), l.address()
		if err := l.command(l.peers(), "go", "build", "-o", binary, "."); err != nil {
			return nil, err
		}
		return l.startPeer(name, address, binary, name, address)
	}}
}

func startMCPProxy(l *lab) (*server, error) {
	address := l.address()
	host, port, _ := net.SplitHostPort(address)
	return l.startNode("mcp-proxy", address, l.npmCommand("mcp-proxy"), "--host", host, "--port", port, "--", l.echo)
}

// Unless told otherwise, supergateway starts a child for each request and logs every message.
func startSupergateway(l *lab) (*server, error) {
	address := l.address()
	_, port, _ := net.SplitHostPort(address)
	return l.startNode("supergateway", address, "--require", filepath.Join(l.peers(), "loopback.cjs"), l.npmCommand("supergateway"),
		"--port", port, "--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--stdio", "exec "+shellescape.Quote(l.echo))
}

func (l *lab) npmCommand(name string) string {
	return filepath.Join(l.peers(), "node_modules", ".bin", name)
}

func (l *lab) startNode(name, address string, args ...string) (*server, error) {
	// Unlike npm ci, this keeps what is installed already. It too follows the lock file.
	if err := l.command(l.peers(), "npm", "install", "--no-save", "--ignore-scripts", "--no-audit", "--no-fund"); err != nil {
		return nil, err
	}
	return l.startPeer(name, address, "node", args...)
}

func (l *lab) startPeer(name, address, program string, args ...string) (*server, error) {
	p, err := l.launch(name, nil, program, args...)
	if err != nil {
		return nil, err
	}
	return &server{address: address, processes: []*process{p}}, p.await(func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
