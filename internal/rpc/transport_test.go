package rpc

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	"github.com/holdfast-mcp/holdfast/internal/certs"
	"github.com/holdfast-mcp/holdfast/internal/certs/certstest"
)

func connect(t *testing.T, address string, with credentials.TransportCredentials) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(with))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func serveHealth(t *testing.T, with credentials.TransportCredentials) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer(grpc.Creds(with))
	healthv1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestBothEndsMustBeRoles(t *testing.T) {
	ca, role := certstest.NewAuthority(t), x509.Certificate{DNSNames: []string{certs.RoleName}}
	own := ca.Issue(t, role)
	mutual, err := certs.LoadMutual(own.Cert, own.Key, own.CA)
	check(t, err)
	// These peers check nothing, so that a refusal is the role's.
	showing := func(files ...certstest.Files) credentials.TransportCredentials {
		config := &tls.Config{InsecureSkipVerify: true}
		for _, f := range files {
			pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
			check(t, err)
			config.Certificates = append(config.Certificates, pair)
		}
		return credentials.NewTLS(config)
	}
	for name, tc := range map[string]struct {
		peer credentials.TransportCredentials
		want codes.Code
	}{
		"a role":            {showing(ca.Issue(t, role)), codes.OK},
		"another name":      {showing(ca.Issue(t, x509.Certificate{DNSNames: []string{"other"}})), codes.Unavailable},
		"another authority": {showing(certstest.NewAuthority(t).Issue(t, role)), codes.Unavailable},
		"no certificate":    {showing(), codes.Unavailable},
		"no TLS":            {Transport(nil), codes.Unavailable},
	} {
		for side, conn := range map[string]*grpc.ClientConn{
			"client": connect(t, serveHealth(t, Transport(mutual)), tc.peer),
			"server": connect(t, serveHealth(t, tc.peer), Transport(mutual)),
		} {
			if _, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{}); status.Code(err) != tc.want {
				t.Errorf("%s as the %s: got %v, want %v", name, side, err, tc.want)
			}
		}
	}
}

func TestAStrangerIsRefusedBeforeItsMessage(t *testing.T) {
	conn := connect(t, serve(t), Transport(nil))
	call, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, authv1.AuthService_GetToken_FullMethodName)
	check(t, err)
	if err := call.RecvMsg(new(authv1.GetTokenResponse)); status.Code(err) != codes.Unauthenticated {
		t.Errorf("got %v, want Unauthenticated", err)
	}
}

func TestOnlyARoleMaySendMuch(t *testing.T) {
	address := serve(t)
	role, err := Dialer{Role: "edge", Keys: keysOf(t, secret)}.Dial(address)
	check(t, err)
	defer role.Close()
	large := &healthv1.HealthCheckRequest{Service: strings.Repeat("x", 3*strangerBytes)}
	for conn, want := range map[*grpc.ClientConn]codes.Code{role: codes.NotFound, connect(t, address, Transport(nil)): codes.Unavailable} {
		if _, err := healthv1.NewHealthClient(conn).Check(t.Context(), large); status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
