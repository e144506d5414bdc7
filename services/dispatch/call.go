package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	dispatchv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/dispatch/v1"
	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/feed"
)

// quick is how long a call may take and still be one reply that skips the disk.
const quick = time.Second

var errHungUp = errors.New("the client closed its connection")

type callStream = dispatchv1.DispatchService_CallServer

func (a api) Call(request *dispatchv1.CallRequest, edge callStream) error {
	message, err := jsonrpc.Parse(request.GetMessage())
	if err != nil {
		return fault.New(fault.Invalid, "%v", err)
	}
	if message.Kind != jsonrpc.Request {
		return fault.New(fault.Invalid, "Call takes a request")
	}
	if err := a.admit(); err != nil {
		return err
	}
	defer a.calls.Done()

	call, err := a.begin(edge.Context(), request, message)
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return reply(edge, &dispatchv1.Reply{Message: client.Failure(message.ID(), refusal)})
	}
	if err != nil {
		return err
	}
	// The call is running, so from here on no error may be a fault.
	if call.Client.Session == "" {
		defer context.AfterFunc(edge.Context(), func() { call.Abort(errHungUp) })()
	}
	batch, last := awaitQuick(call)
	if last && len(batch) == 1 {
		return answer(edge, call, batch[0])
	}
	go a.supervise(call)
	if call.Streams && call.Client.Session != "" {
		return a.relayToLog(edge, call, batch, last)
	}
	return relayToEdge(edge, call, batch, last)
}

// begin sets a call running.
func (s *Service) begin(ctx context.Context, request *dispatchv1.CallRequest, message jsonrpc.Message) (*client.Call, error) {
	guest, err := s.guest(ctx, request.GetSession(), protocol.Version(request.GetProtocolVersion()))
	if err != nil {
		return nil, err
	}
	// The answer to initialize decides its headers, so nothing may come before it.
	streams := request.GetDelivery() == dispatchv1.Delivery_DELIVERY_STREAM && message.Method != protocol.MethodInitialize
	call, err := guest.Client.Begin(s.working, rpc.CallerFrom(ctx), message, streams)
	if err != nil {
		guest.Depart()
		return nil, err
	}
	go func() {
		defer guest.Depart()
		s.methods.Handle(call, guest.Link)
	}()
	return call, nil
}

// awaitQuick returns a call's first messages, or none once it is no quick one.
func awaitQuick(call *client.Call) (batch []*sessionv1.Event, last bool) {
	timer := time.NewTimer(quick)
	defer timer.Stop()
	select {
	case <-call.Out.Ready():
	case <-timer.C:
	}
	return call.Out.Take()
}

// supervise ends a call whose token is revoked or whose server stays silent.
// Quick calls are spared the cost.
func (s *Service) supervise(call *client.Call) {
	if token := call.Caller.GetTokenId(); token != "" && call.Context().Err() == nil {
		defer s.authority.WatchRevocation(token, func(err error) {
			if fault.Is(err, fault.TokenRevoked) {
				call.Abort(jsonrpc.OutcomeUnknown("the token has been revoked"))
			}
		})()
	}
	limit := s.config.CallSilence
	for call.Silence() < limit {
		select {
		case <-time.After(limit - call.Silence()):
		case <-call.Context().Done():
			return
		}
	}
	call.Abort(jsonrpc.OutcomeUnknown(fmt.Sprintf("server %q was silent for %v", s.config.Server.Name, limit)))
}

// relayToEdge sends a call's messages on the RPC itself. It sees the call out
// even if the edge has gone, since in a session that does not cancel it.
func relayToEdge(edge callStream, call *client.Call, batch []*sessionv1.Event, last bool) error {
	send := func(message []byte) {
		if edge.Send(&dispatchv1.CallResponse{Kind: &dispatchv1.CallResponse_Message{Message: message}}) != nil {
			call.Abort(errHungUp)
		}
	}
	if call.Streams && len(batch) == 0 {
		send(nil)
	}
	for ; !last; batch, last = call.Out.Next() {
		for _, event := range batch {
			send(event.GetMessage())
		}
	}
	for _, event := range batch[:len(batch)-1] {
		send(event.GetMessage())
	}
	return answer(edge, call, batch[len(batch)-1])
}

// relayToLog opens a stream in the session's log, tells the edge to read it, and
// goes on feeding it in the background.
func (s *Service) relayToLog(edge callStream, call *client.Call, batch []*sessionv1.Event, last bool) error {
	stream, err := s.feeder.Open(call.Client.Session, call.Request.ID(), batch)
	if err != nil {
		return answer(edge, call, abandon(call, err))
	}
	if last {
		call.Release()
	} else {
		s.calls.Go(func() { feedLog(stream, call) })
	}
	return edge.Send(&dispatchv1.CallResponse{Kind: &dispatchv1.CallResponse_Stream{Stream: stream.ID}})
}

func feedLog(stream feed.Stream, call *client.Call) {
	defer call.Release()
	for last := false; !last; {
		var batch []*sessionv1.Event
		batch, last = call.Out.Next()
		if err := stream.Append(batch...); err != nil {
			// If this is refused too, the stream has ended or the session has.
			_ = stream.Append(abandon(call, err))
			return
		}
	}
}

// abandon stops a call whose messages cannot be logged, and returns its answer.
func abandon(call *client.Call, err error) *sessionv1.Event {
	failure := jsonrpc.OutcomeUnknown("the call's messages could not be logged: " + fault.Message(err))
	call.Abort(failure)
	id := call.Request.ID()
	return &sessionv1.Event{Message: client.Failure(id, failure), Answers: id}
}

func answer(edge callStream, call *client.Call, response *sessionv1.Event) error {
	call.Release()
	return reply(edge, &dispatchv1.Reply{Message: response.GetMessage(), Handshake: call.Handshake})
}

func reply(edge callStream, reply *dispatchv1.Reply) error {
	return edge.Send(&dispatchv1.CallResponse{Kind: &dispatchv1.CallResponse_Reply{Reply: reply}})
}
