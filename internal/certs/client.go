package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TrustCA returns a client's settings that check a server's name and chain
// against the authorities in a file.
func TrustCA(path string) (*tls.Config, error) {
	authorities, err := readCertificates(path)
	if err != nil {
		return nil, err
	}
	return &tls.Config{RootCAs: poolOf(authorities)}, nil
}

// TrustOnly returns a client's settings that accept the first certificate in a
// file and no other, at any address.
func TrustOnly(path string) (*tls.Config, error) {
	chain, err := readCertificates(path)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection is stricter
		VerifyConnection: func(state tls.ConnectionState) error {
			if !state.PeerCertificates[0].Equal(chain[0]) {
				return fmt.Errorf("the server's certificate is not the one in %s", path)
			}
			return nil
		},
	}, nil
}

func readCertificates(path string) ([]*x509.Certificate, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseCertificates(path, content)
}
