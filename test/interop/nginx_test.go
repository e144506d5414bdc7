//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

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
		listen %s;
		location / { proxy_pass http://holdfast; }
	}
}
`

// startNginx returns the address of an nginx that sends requests to each edge in turn.
func startNginx(t *testing.T, edges []*stack.Process) string {
	t.Helper()
	need(t, "nginx")
	var servers strings.Builder
	for _, edge := range edges {
		fmt.Fprintf(&servers, "server %s; ", edge.Listen)
	}
	address, prefix := stack.Reserve(t), t.TempDir()
	config := filepath.Join(prefix, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, &servers, address), 0o600); err != nil {
		t.Fatal(err)
	}
	startListener(t, address, "nginx", "-p", prefix, "-c", config)
	return address
}
