// Package certstest makes certificate files for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Authority signs certificates.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// Files are the paths of a certificate, its key and its authority.
type Files struct{ Cert, Key, CA string }

// NewAuthority returns a new root.
func NewAuthority(t testing.TB) Authority {
	t.Helper()
	root := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	return Authority{certificate: root}.sign(t, root)
}

// Issue writes a certificate to a new folder. Unless the template says otherwise,
// it is valid now and for any use.
func (a Authority) Issue(t testing.TB, template x509.Certificate) Files {
	t.Helper()
	leaf := a.sign(t, &template)
	key, err := x509.MarshalPKCS8PrivateKey(leaf.key)
	check(t, err)
	files := in(t.TempDir())
	write(t, files.Cert, "CERTIFICATE", leaf.certificate.Raw)
	write(t, files.Key, "PRIVATE KEY", key)
	write(t, files.CA, "CERTIFICATE", a.certificate.Raw)
	return files
}

// Mount returns paths that lead to f through a symbolic link, and a function that
// swaps the link as Kubernetes does when a Secret changes.
func Mount(t testing.TB, f Files) (mounted Files, swap func(Files)) {
	t.Helper()
	link := filepath.Join(t.TempDir(), "..data")
	swap = func(next Files) {
		check(t, os.Symlink(filepath.Dir(next.Cert), link+"_tmp"))
		check(t, os.Rename(link+"_tmp", link))
	}
	swap(f)
	return in(link), swap
}

func in(dir string) Files {
	return Files{filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"), filepath.Join(dir, "ca.crt")}
}

func (a Authority) sign(t testing.TB, template *x509.Certificate) Authority {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	if a.key == nil {
		a.key = key
	}
	template.Subject = pkix.Name{CommonName: rand.Text()}
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(time.Hour)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	check(t, err)
	certificate, err := x509.ParseCertificate(der)
	check(t, err)
	return Authority{certificate, key}
}

func write(t testing.TB, path, kind string, der []byte) {
	check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
