package certs

import (
	"crypto/tls"
	"crypto/x509"
	"net"
)

// A Server is the certificate of an HTTPS port.
type Server struct{ watched }

// LoadServer reads a PEM certificate chain and its key.
func LoadServer(certPath, keyPath string) (*Server, error) {
	s := &Server{watched{paths: []string{certPath, keyPath}, parse: func(contents [][]byte) (*tls.Config, error) {
		pair, _, err := parsePair(certPath, keyPath, contents[0], contents[1])
		return &tls.Config{Certificates: []tls.Certificate{pair}}, err
	}}}
	if err := s.load(); err != nil {
		return nil, err
	}
	return s, nil
}

// Leaf returns the certificate that is served now.
func (s *Server) Leaf() *x509.Certificate { return s.current.Load().Certificates[0].Leaf }

// Listener puts TLS, with HTTP/2 and HTTP/1.1, on a port.
func (s *Server) Listener(plain net.Listener) net.Listener {
	return tls.NewListener(plain, &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &s.current.Load().Certificates[0], nil
		},
	})
}
