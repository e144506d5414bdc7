package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
)

// RoleName is the DNS name that both ends of a connection between roles must
// prove. Addresses cannot serve: replicas are dialled by IP, and come and go.
const RoleName = "holdfast"

// Mutual is a role's certificate, and the authorities that it trusts for the others'.
type Mutual struct{ watched }

// LoadMutual reads a PEM certificate chain, its key and a bundle of authorities.
// It refuses a certificate that a role with the same bundle would.
func LoadMutual(certPath, keyPath, caPath string) (*Mutual, error) {
	m := &Mutual{watched{paths: []string{certPath, keyPath, caPath}}}
	m.parse = func(contents [][]byte) (*tls.Config, error) {
		pair, chain, err := parsePair(certPath, keyPath, contents[0], contents[1])
		if err != nil {
			return nil, err
		}
		authorities, err := parseCertificates(caPath, contents[2])
		if err != nil {
			return nil, err
		}
		roots := poolOf(authorities)
		if err := checkRole(chain, roots); err != nil {
			return nil, fmt.Errorf("%s must be signed by %s, for servers and clients, with the DNS name %q: %w", certPath, caPath, RoleName, err)
		}
		return mutualConfig(pair, roots), nil
	}
	if err := m.load(); err != nil {
		return nil, err
	}
	return m, nil
}

// Config returns the settings for one handshake, as client or as server. The
// caller must not change them.
func (m *Mutual) Config() *tls.Config { return m.current.Load() }

func mutualConfig(pair tls.Certificate, roots *x509.CertPool) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{pair},
		RootCAs:                roots,
		ClientCAs:              roots,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		ServerName:             RoleName,
		SessionTicketsDisabled: true,
		// A server would otherwise admit every client of an authority that is shared.
		VerifyConnection: func(state tls.ConnectionState) error {
			return state.PeerCertificates[0].VerifyHostname(RoleName)
		},
	}
}

func checkRole(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{DNSName: RoleName, Roots: roots, Intermediates: poolOf(chain[1:])}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		options.KeyUsages = []x509.ExtKeyUsage{usage} // of several, any one would do
		if _, err := chain[0].Verify(options); err != nil {
			return err
		}
	}
	return nil
}
