package upstream

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// minSecret spares values such as "1" and "debug", which any text may hold.
const minSecret = 8

var secretName = regexp.MustCompile(`(?i)token|secret|passw|key|credential|auth|header|cookie`)

// Secrets are values of a server's settings that must not be repeated.
type Secrets []string

// CommandSecrets returns the variables and flags that are named like secrets, and
// the secrets of the URLs among them.
func CommandSecrets(args, env []string) (secrets Secrets) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		secrets = append(secrets.withNamed(name, value), URLSecrets(value, nil)...)
	}
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		secrets = slices.Concat(secrets, URLSecrets(arg, nil), URLSecrets(value, nil))
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if strings.HasPrefix(name, "-") {
			secrets = secrets.withNamed(name, value)
		}
	}
	return secrets
}

// URLSecrets returns a URL's password, and the parameters and headers that are named like secrets.
func URLSecrets(address string, header http.Header) (secrets Secrets) {
	for name, values := range header {
		secrets = secrets.withNamed(name, values...)
	}
	parsed, err := url.Parse(strings.ReplaceAll(address, UserMarker, "user"))
	if err != nil {
		return secrets
	}
	for name, values := range parsed.Query() {
		for _, value := range values {
			secrets = secrets.withNamed(name, value, url.QueryEscape(value))
		}
	}
	if password, ok := parsed.User.Password(); ok {
		secrets = append(secrets, password)
	}
	return secrets
}

func (s Secrets) withNamed(name string, values ...string) Secrets {
	if secretName.MatchString(name) {
		return append(s, values...)
	}
	return s
}

// Redactor returns what hides the secrets in a text.
func (s Secrets) Redactor() *strings.Replacer {
	values := slices.Clone(s)
	// A value may be printed in parts, as a private key's lines or a header's last word are.
	for _, value := range s {
		values = append(values, strings.Fields(strings.ReplaceAll(value, UserMarker, " "))...)
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) }) // one may begin with another
	var pairs []string
	for _, value := range values {
		if len(value) >= minSecret {
			pairs = append(pairs, value, "[redacted]")
		}
	}
	return strings.NewReplacer(pairs...)
}

// Guard returns server, less the secrets that its JSON-RPC errors quote. Such an
// error goes on to clients, logs and the admin API.
func (s Secrets) Guard(server Server) Server {
	if len(s) == 0 {
		return server
	}
	return guardedServer{server, s.Redactor()}
}

type guardedServer struct {
	Server
	secrets *strings.Replacer
}

func (s guardedServer) Connect(ctx context.Context, user *clusterv1.User) (Transport, error) {
	transport, err := s.Server.Connect(ctx, user)
	if err != nil {
		return nil, err
	}
	return guardedTransport{transport, s.secrets}, nil
}

type guardedTransport struct {
	Transport
	secrets *strings.Replacer
}

func (t guardedTransport) Receive() (Incoming, error) {
	incoming, err := t.Transport.Receive()
	if err != nil || !incoming.Message.IsError() {
		return incoming, err
	}
	failure, _ := errors.AsType[*jsonrpc.Error](incoming.Message.Err())
	message, data := t.secrets.Replace(failure.Message), string(failure.Data)
	// Any other error passes unchanged.
	if quoted := t.secrets.Replace(data) != data; quoted || message != failure.Message {
		if failure.Message = message; quoted {
			failure.Data = nil
		}
		incoming.Message = jsonrpc.NewError(incoming.Message.ID(), failure)
	}
	return incoming, nil
}
