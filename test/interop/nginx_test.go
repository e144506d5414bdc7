//go:build interop

package interop

import (
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/certs/certstest"
	"github.com/holdfast-mcp/holdfast/test/internal/stack"
)

// nginxConfig leaves every proxy setting at its default. The rest keeps nginx
// to one process, and its files in its prefix.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	scgi_temp_path scgi;
	uwsgi_temp_path uwsgi;

	upstream holdfast { %s }
	server {
		%s
		location / { proxy_pass http://holdfast; }
	}
}
`

// startNginx returns the address of an nginx that sends requests to each edge in turn.
func startNginx(t *testing.T, edges []*stack.Process) string {
	t.Helper()
	address := stack.Reserve(t)
	runNginx(t, address, fmt.Sprintf("listen %s;", address), edges)
	return address
}

// startTLSNginx serves HTTPS at address, a loopback one, and returns the file of
// the authority to trust.
func startTLSNginx(t *testing.T, address string, edges []*stack.Process) (authority string) {
	t.Helper()
	files := certstest.NewAuthority(t).Issue(t, x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	runNginx(t, address, fmt.Sprintf("listen %s ssl; ssl_certificate %q; ssl_certificate_key %q; proxy_set_header Host $http_host;",
		address, files.Cert, files.Key), edges)
	return files.CA
}

func runNginx(t *testing.T, address, directives string, edges []*stack.Process) {
	t.Helper()
	need(t, "nginx")
	var servers strings.Builder
	for _, edge := range edges {
		fmt.Fprintf(&servers, "server %s; ", edge.Listen)
	}
	prefix := t.TempDir()
	config := filepath.Join(prefix, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, &servers, directives), 0o600); err != nil {
		t.Fatal(err)
	}
	startListener(t, address, "nginx", "-p", prefix, "-c", config)
}
