package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"

	"github.com/holdfast-mcp/holdfast/internal/certs"
)

// mutualFiles turn on mutual TLS between the roles.
type mutualFiles struct{ cert, key, ca string }

func (f *mutualFiles) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.cert, "grpc-cert", "", "the certificate `FILE` for mutual TLS between roles, with the DNS name "+certs.RoleName)
	flags.StringVar(&f.key, "grpc-key", "", "the key `FILE` of --grpc-cert")
	flags.StringVar(&f.ca, "grpc-ca", "", "the `FILE` of the authorities that sign the roles' certificates")
}

// load returns nil if mutual TLS is off.
func (f *mutualFiles) load() (*certs.Mutual, error) {
	if *f == (mutualFiles{}) {
		return nil, nil
	}
	if f.cert == "" || f.key == "" || f.ca == "" {
		return nil, errors.New("mutual TLS needs all of --grpc-cert, --grpc-key and --grpc-ca")
	}
	mutual, err := certs.LoadMutual(f.cert, f.key, f.ca)
	if err != nil {
		return nil, fmt.Errorf("mutual TLS: %w", err)
	}
	return mutual, nil
}

// grpcurlFlags leaves a file that was not given for the shell to ask for.
func (f *mutualFiles) grpcurlFlags() string {
	word := func(path, variable string) string {
		if path == "" {
			return `"${` + variable + `:?}"`
		}
		return shellescape.Quote(path)
	}
	return fmt.Sprintf("-cacert %s -cert %s -key %s -authority %s",
		word(f.ca, "HOLDFAST_GRPC_CA"), word(f.cert, "HOLDFAST_GRPC_CERT"), word(f.key, "HOLDFAST_GRPC_KEY"), certs.RoleName)
}

// httpsFiles turn on TLS for an edge's two HTTP ports.
type httpsFiles struct{ cert, key string }

func (f *httpsFiles) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.cert, "tls-cert", "", "serve HTTPS on --listen and --admin-listen with this certificate `FILE`")
	flags.StringVar(&f.key, "tls-key", "", "the key `FILE` of --tls-cert")
}

// load returns nil if TLS is off.
func (f *httpsFiles) load() (*certs.Server, error) {
	if *f == (httpsFiles{}) {
		return nil, nil
	}
	if f.cert == "" || f.key == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	server, err := certs.LoadServer(f.cert, f.key)
	if err != nil {
		return nil, fmt.Errorf("TLS: %w", err)
	}
	return server, nil
}

// hostsOf returns the single hosts that a certificate is for.
func hostsOf(server *certs.Server) []string {
	leaf := server.Leaf()
	hosts := slices.DeleteFunc(slices.Clone(leaf.DNSNames), func(name string) bool { return strings.Contains(name, "*") })
	for _, ip := range leaf.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return hosts
}

// url returns the base URL of the clients' port, by a name that its certificate has.
func (e openEdge) url() string {
	address := dialable(e.listener.Addr().String())
	if e.https == nil {
		return "http://" + address
	}
	host, port, _ := net.SplitHostPort(address)
	if hosts := hostsOf(e.https); len(hosts) > 0 && !slices.Contains(hosts, host) {
		host = hosts[0]
	}
	return "https://" + net.JoinHostPort(host, port)
}

// adminTrust says how an operator's command knows an admin port that has TLS.
type adminTrust struct{ ca, cert string }

func (t *adminTrust) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&t.ca, "admin-ca", "", "trust the authorities in `FILE` for --admin, not the system's")
	flags.StringVar(&t.cert, "tls-cert", "", "trust only the edge's own certificate `FILE` for --admin, at any address")
}

func (t *adminTrust) given() bool { return *t != adminTrust{} }

func (t *adminTrust) client() (*http.Client, error) {
	if !t.given() {
		return http.DefaultClient, nil
	}
	trust, path := certs.TrustOnly, t.cert
	if t.ca != "" {
		trust, path = certs.TrustCA, t.ca
	}
	config, err := trust(path)
	return httpsClient(config), err
}

func httpsClient(config *tls.Config) *http.Client {
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config}}
}
