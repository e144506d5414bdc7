// Package rpc is how the roles call each other: the signed envelope, the admin
// token, and gRPC servers and connections that are set up to use them.
package rpc

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/certs"
)

const (
	// envelopeLife is also how far the roles' clocks may differ.
	envelopeLife = 60 * time.Second

	minSecretLength = 16
)

// Keys are a role's credentials. All but TLS follow from the cluster secret.
type Keys struct {
	// TLS, if set before the keys are used, secures every connection between roles.
	TLS *certs.Mutual

	secret     string
	envelope   []byte
	signature  []byte
	adminToken string
}

// NewKeys derives the keys from secret, and the admin token too if it is empty.
func NewKeys(secret, adminToken string) (*Keys, error) {
	if len(secret) < minSecretLength {
		return nil, fmt.Errorf("the secret must have at least %d characters", minSecretLength)
	}
	if adminToken == "" {
		adminToken = "hfa_" + hex.EncodeToString(mac([]byte(secret), []byte("holdfast admin token")))
	}
	return &Keys{
		secret:     secret,
		envelope:   mac([]byte(secret), []byte("holdfast envelope")),
		signature:  mac([]byte(secret), []byte("holdfast signature")),
		adminToken: adminToken,
	}, nil
}

// AdminToken is the operator's credential.
func (k *Keys) AdminToken() string { return k.adminToken }

// Secrets returns the texts to take out of whatever is written down.
func (k *Keys) Secrets() []string { return []string{k.secret, k.adminToken} }

// IsAdmin reports whether an Authorization header carries the admin token.
func (k *Keys) IsAdmin(authorization string) bool {
	token, ok := BearerToken(authorization)
	return ok && hmac.Equal(mac(k.envelope, []byte(token)), mac(k.envelope, []byte(k.adminToken)))
}

// Sign returns a signature of the parts that only the cluster can make, and that
// is safe to show to a client.
func (k *Keys) Sign(parts ...string) string {
	var message []byte
	for _, part := range parts {
		message = fmt.Appendf(message, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(mac(k.signature, message))
}

// SenderHeader carries a cluster's Mark on its requests to HTTP servers.
const SenderHeader = "Holdfast-Sender"

// Mark lets an edge know a request from a dispatcher of its own cluster. It is no secret.
func (k *Keys) Mark() string { return k.Sign(SenderHeader)[:16] }

// BearerToken returns the token in an Authorization header.
func BearerToken(authorization string) (string, bool) {
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	return token, strings.EqualFold(scheme, "Bearer") && token != ""
}

func (k *Keys) seal(role, method string, caller *clusterv1.Caller) (string, error) {
	body, err := proto.Marshal(&clusterv1.Envelope{
		Role:      role,
		Method:    method,
		ExpiresAt: timestamppb.New(time.Now().Add(envelopeLife)),
		Caller:    caller,
	})
	if err != nil {
		return "", fmt.Errorf("sealing the envelope: %w", err)
	}
	return string(mac(k.envelope, body)) + string(body), nil
}

func (k *Keys) open(sealed, method string) (*clusterv1.Envelope, error) {
	if len(sealed) < sha256.Size {
		return nil, errors.New("the envelope is cut short")
	}
	signature, body := []byte(sealed[:sha256.Size]), []byte(sealed[sha256.Size:])
	if !hmac.Equal(signature, mac(k.envelope, body)) {
		return nil, errors.New("the envelope's signature is wrong: all roles need the same --secret")
	}
	envelope := new(clusterv1.Envelope)
	if err := proto.Unmarshal(body, envelope); err != nil {
		return nil, fmt.Errorf("reading the envelope: %w", err)
	}
	if envelope.GetMethod() != method {
		return nil, errors.New("the envelope is for another method")
	}
	if time.Now().After(envelope.GetExpiresAt().AsTime()) {
		return nil, fmt.Errorf("the %s role's envelope has expired: check the clocks", envelope.GetRole())
	}
	return envelope, nil
}

func mac(key, message []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(message)
	return h.Sum(nil)
}
