package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"
)

// parseCertificates refuses a file that is cut short, of which the standard
// library would use the part before the cut.
func parseCertificates(path string, content []byte) ([]*x509.Certificate, error) {
	var all []*x509.Certificate
	block, rest := pem.Decode(content)
	for ; block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, certificate)
	}
	if bytes.Contains(rest, []byte("-----")) {
		return nil, fmt.Errorf("%s is cut short or damaged", path)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return all, nil
}

// parsePair also returns the chain, which starts with the pair's own certificate.
func parsePair(certPath, keyPath string, certPEM, keyPEM []byte) (tls.Certificate, []*x509.Certificate, error) {
	chain, err := parseCertificates(certPath, certPEM)
	if err != nil {
		return tls.Certificate{}, nil, err
	}
	if leaf, now := chain[0], time.Now(); now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		return tls.Certificate{}, nil, fmt.Errorf("%s is valid only from %s to %s",
			certPath, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return tls.Certificate{}, nil, fmt.Errorf("%s is not the key of %s: %w", keyPath, certPath, err)
	}
	return pair, chain, nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
