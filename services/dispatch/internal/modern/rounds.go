package modern

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/tasks"
)

const (
	// maxRounds stops at a server that never has enough.
	maxRounds = 1000
	// retryPause spares a server that wants a retry and asks nothing.
	retryPause = 250 * time.Millisecond
)

// Rounds is a [tasks.Call] on a server of either era. Where a modern server
// wants input, it asks for it and then retries.
type Rounds struct {
	request *Request
	begin   func(*Request) (*Round, error)
	aborted context.Context
	abort   context.CancelCauseFunc
	// answered is signalled when the last question of a pause is.
	answered chan struct{}

	mu    sync.Mutex
	round *Round
	count int
	// pause is set between two rounds.
	pause *pause
}

type pause struct {
	state jsonrpc.Value
	// unasked has yet to be returned by Next.
	unasked []tasks.Step
	// names has the server's names for the unanswered questions, by key.
	names   map[string]string
	answers jsonrpc.Object
}

// Continue takes over a round, and starts further ones with begin.
func Continue(request *Request, round *Round, begin func(*Request) (*Round, error)) *Rounds {
	r := &Rounds{request: request, begin: begin, round: round, answered: make(chan struct{}, 1)}
	r.aborted, r.abort = context.WithCancelCause(context.Background())
	return r
}

// Next implements [tasks.Call].
func (r *Rounds) Next(ctx context.Context) (tasks.Step, error) {
	for {
		round, question, paused := r.state()
		switch {
		case question != nil:
			return *question, nil
		case paused:
			select {
			case <-r.answered:
			case <-r.aborted.Done():
			case <-ctx.Done():
				return tasks.Step{}, context.Cause(ctx)
			}
			if err := r.retry(); err != nil {
				return r.failure(err), nil
			}
		default:
			step, err := round.Next(ctx)
			result := object(step.Message.Result())
			if kind, _ := result.Text("resultType"); err != nil || kind != inputRequired {
				return step, err
			}
			if err := r.suspend(result); err != nil {
				return r.failure(err), nil
			}
		}
	}
}

func (r *Rounds) state() (round *Round, question *tasks.Step, paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pause != nil && len(r.pause.unasked) > 0 {
		question, r.pause.unasked = &r.pause.unasked[0], r.pause.unasked[1:]
	}
	return r.round, question, r.pause != nil
}

func (r *Rounds) suspend(result jsonrpc.Object) error {
	var questions map[string]jsonrpc.Value
	if asked := result.Get("inputRequests"); asked != nil {
		if err := json.Unmarshal(asked, &questions, lenient); err != nil {
			return fmt.Errorf("the server's inputRequests are unreadable: %w", err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count++; r.count > maxRounds {
		return fmt.Errorf("the server still wants input after %d rounds", maxRounds)
	}
	r.pause = &pause{state: result.Get("requestState"), names: make(map[string]string)}
	for _, name := range slices.Sorted(maps.Keys(questions)) {
		key, question := fmt.Sprintf("%d-%s", r.count, name), object(questions[name])
		method, _ := question.Text("method")
		r.pause.names[key] = name
		r.pause.unasked = append(r.pause.unasked, tasks.Step{Key: key, Message: jsonrpc.NewRequest(jsonrpc.Quote(key), method, question.Get("params"))})
	}
	if len(questions) == 0 {
		time.AfterFunc(retryPause, func() { r.answered <- struct{}{} })
	}
	return nil
}

func (r *Rounds) retry() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.aborted.Err() != nil {
		return context.Cause(r.aborted)
	}
	params := object(r.request.Message.RawParams()).Without("requestState").With("inputResponses", r.pause.answers.Encode())
	if r.pause.state != nil {
		params = params.With("requestState", r.pause.state)
	}
	next := *r.request
	next.Message = next.Message.WithParams(params.Encode())
	round, err := r.begin(&next)
	if err == nil {
		r.round, r.pause = round, nil
	}
	return err
}

func (r *Rounds) failure(err error) tasks.Step {
	response, _ := jsonrpc.Parse(client.Failure(r.request.Message.ID(), err)) // just encoded
	return tasks.Step{Message: response}
}

// Answer implements [tasks.Call].
func (r *Rounds) Answer(ctx context.Context, key string, result jsonrpc.Value) {
	r.mu.Lock()
	round := r.round
	if p := r.pause; p != nil {
		if name, open := p.names[key]; open {
			p.answers = p.answers.With(name, result)
			if delete(p.names, key); len(p.names) == 0 {
				r.answered <- struct{}{}
			}
		}
	}
	r.mu.Unlock()
	round.Answer(ctx, key, result)
}

// Abort implements [tasks.Call].
func (r *Rounds) Abort(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abort(cause)
	r.round.Abort(cause)
}
