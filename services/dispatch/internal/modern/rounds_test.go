package modern

import (
	"errors"
	"strings"
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// needingInput returns a call whose modern server has asked for "who", and that question's key.
func needingInput(t *testing.T, begin func(*Request) (*Round, error)) (*Rounds, string) {
	t.Helper()
	first := asking(t, alice)
	first.call.Finish(jsonrpc.NewResult(nil, jsonrpc.Value(`{"resultType":"input_required","requestState":"theirs","inputRequests":{"who":{"method":"roots/list"}}}`)), nil)
	rounds := Continue(toolCall(original), first.Round, begin)
	question := must(rounds.Next(t.Context()))
	if question.Message.Method != "roots/list" {
		t.Fatalf("got %s, want the question", question.Message.Encode())
	}
	return rounds, question.Key
}

func TestRoundsRetryWithTheAnswers(t *testing.T) {
	rounds, key := needingInput(t, func(retry *Request) (*Round, error) {
		echo := asking(t, alice)
		echo.call.Finish(jsonrpc.NewResult(nil, retry.Message.RawParams()), nil)
		return echo.Round, nil
	})
	rounds.Answer(t.Context(), key, jsonrpc.Value(`{"roots":[]}`))
	want := `{` + original + `,"inputResponses":{"who":{"roots":[]}},"requestState":"theirs"}`
	if got := string(must(rounds.Next(t.Context())).Message.Result()); got != want {
		t.Errorf("the retry had %s, want %s", got, want)
	}
}

func TestRoundsEndBetweenRequestsWhenAborted(t *testing.T) {
	rounds, _ := needingInput(t, func(*Request) (*Round, error) { return nil, errors.New("retried") })
	rounds.Abort(errors.New("revoked"))
	if err := must(rounds.Next(t.Context())).Message.Err(); err == nil || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("got %v, want the cause", err)
	}
}
