package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-mcp/holdfast/internal/config"
)

func writeConfig(t *testing.T, yaml string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mcp.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSettingsInTheFile(t *testing.T) {
	for _, tc := range []struct {
		name, settings, line string
		env                  map[string]string
		flag, want, failure  string
	}{
		{name: "fill a flag", settings: "sessionTtl: 5m", line: "serve", flag: "session-ttl", want: "5m"},
		{name: "yield to a flag", settings: "sessionTtl: 5m", line: "serve --session-ttl 1h", flag: "session-ttl", want: "1h"},
		{name: "yield to a variable", settings: "sessionTtl: 5m", line: "serve", env: map[string]string{"HOLDFAST_SESSION_TTL": "2h"}, flag: "session-ttl", want: "2h"},
		{name: "yield to a secret's other flag", settings: "secret: s", line: "serve --secret-file f", flag: "secret"},
		{name: "take a list", settings: "allowHost: [a, b]", line: "serve", flag: "allow-host", want: "[a,b]"},
		{name: "take an object", settings: `shards: {a: "a:1", b: "b:1"}`, line: "auth", flag: "shards", want: "a=a:1,b=b:1"},
		{name: "meet a requirement", settings: `auth: "a:1"`, line: "dispatch", flag: "auth", want: "a:1"},
		{name: "may be another role's", settings: "noAuth: true, logFormat: json", line: "auth", flag: "log-format", want: "json"},
		{name: "must be known", settings: "session-ttl: 5m", line: "auth", failure: `mcp.yaml:1: holdfast.session-ttl: unknown setting (did you mean "sessionTtl"?)`},
		{name: "must be valid", settings: "maxCalls: many", line: "auth", failure: "mcp.yaml:1: holdfast.maxCalls: want a whole number"},
		{name: "refuse a list for one value", settings: "data: [a, b]", line: "serve", failure: "holdfast.data: want one value"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			path := writeConfig(t, "holdfast: {"+tc.settings+"}\nservers: {s: {command: '${HOLDFAST_TEST_UNSET}'}}")
			cmd, err := parse(t, tc.env, append(strings.Fields(tc.line), "--config", path)...)
			if !failedWith(t, err, tc.failure) {
				if got := cmd.Flag(tc.flag).Value.String(); got != tc.want {
					t.Errorf("--%s is %s, want %s", tc.flag, got, tc.want)
				}
			}
		})
	}
}

func TestServersCombine(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "linked"}, nil)
	linked := []LinkedServer{{"a", server}, {"b", server}}
	for _, tc := range []struct {
		name, file string
		set        serverSet
		want       []string // name=prefix
		failure    string
	}{
		{name: "only the file's have a prefix", file: "servers: {d: {command: x}}", set: serverSet{linked: linked, command: []string{"bin/c"}}, want: []string{"a=", "b=", "c=", "d=d__"}},
		{name: "settings alone leave the starter tools", file: "holdfast: {}", want: []string{"starter="}},
		{name: "an empty section serves nothing", file: "servers: {}"},
		{name: "a lost section is a slip", file: "server: {}", set: serverSet{listed: true}, failure: `has lost its "mcpServers"`},
		{name: "names are distinct", file: "servers: {a: {command: x}}", set: serverSet{linked: linked}, failure: "mcp.yaml:1: servers.a: a linked server"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			file, err := config.Read(writeConfig(t, tc.file))
			if err != nil {
				t.Fatal(err)
			}
			servers, _, err := tc.set.resolve(file)
			var got []string
			for _, server := range servers {
				got = append(got, server.Name+"="+server.Prefix)
			}
			if !failedWith(t, err, tc.failure) && !slices.Equal(got, tc.want) {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
