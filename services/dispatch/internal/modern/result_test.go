package modern

import (
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
)

func TestResultsGetWhatIsMissing(t *testing.T) {
	const hinted = `{"resultType":"complete","ttlMs":5,"cacheScope":"public"}`
	for _, c := range []struct {
		source               Source
		method, result, want string
	}{
		{Source{}, "tools/call", `{}`, `{"resultType":"complete"}`},
		{Source{}, listed.Tools, `{"ttlMs":-1}`, `{"ttlMs":0,"resultType":"complete","cacheScope":"private"}`},
		{Source{}, listed.Tools, `{}`, `{"resultType":"complete","ttlMs":0,"cacheScope":"private"}`},
		{Source{}, listed.Tools, hinted, hinted},
		{Source{Personal: true}, listed.Tools, hinted, `{"resultType":"complete","ttlMs":5,"cacheScope":"private"}`},
		{Source{Personal: true}, "resources/read", `{"resultType":"input_required"}`, `{"resultType":"input_required"}`},
		{Source{Info: jsonrpc.Value(`{}`)}, "tools/call", `{"_meta":{"a":1}}`, `{"_meta":{"a":1,"io.modelcontextprotocol/serverInfo":{}},"resultType":"complete"}`},
	} {
		if got := string(c.source.Result(c.method, jsonrpc.Value(c.result))); got != c.want {
			t.Errorf("%s of %s became %s, want %s", c.result, c.method, got, c.want)
		}
	}
}

func TestOnlyAnUnknownResourceIsRenumbered(t *testing.T) {
	read := jsonrpc.NewRequest(jsonrpc.Value("1"), "resources/read", jsonrpc.Value(`{"uri":"a:b"}`))
	got := Renumber(read, jsonrpc.Errorf(CodeResourceNotFound, "gone"))
	if got == nil || got.Code != jsonrpc.CodeInvalidParams || string(got.Data) != `{"uri":"a:b"}` {
		t.Errorf("an unknown resource gave %+v", got)
	}
	if got := Renumber(read, jsonrpc.Errorf(jsonrpc.CodeInternal, "broken")); got != nil {
		t.Errorf("another error became %+v", got)
	}
}

func TestAURLElicitationErrorLosesOnlyItsCode(t *testing.T) {
	const data = `{"elicitations":[]}`
	got := Renumber(jsonrpc.Message{}, &jsonrpc.Error{Code: codeURLElicitation, Message: "sign in", Data: jsonrpc.Value(data)})
	if got == nil || got.Code != jsonrpc.CodeRefused || got.Message != "sign in" || string(got.Data) != data {
		t.Errorf("got %+v", got)
	}
}
