package streamable

import (
	"context"
	"errors"
	"net/http"

	"github.com/holdfast-mcp/holdfast/edge/internal/dispatchers"
	"github.com/holdfast-mcp/holdfast/edge/internal/follow"
	"github.com/holdfast-mcp/holdfast/edge/internal/reply"
	dispatchv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/dispatch/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// codeCancelled is the code that JSON-RPC protocols commonly give this.
const codeCancelled jsonrpc.Code = -32800

// call runs a request. Once it may have been run the answer is a 200 whatever
// happens, since clients take any other status as leave to send it again.
func (x *exchange) call(ctx context.Context, accept accepted) error {
	request := x.callRequest()
	request.Session = string(x.handle)
	if accept.streams() {
		request.Delivery = dispatchv1.Delivery_DELIVERY_STREAM
	}
	var f *flight
	err := x.route(ctx, func(d *dispatchers.Dispatcher) (err error) {
		f, err = x.launch(d, request)
		return err
	})
	if err != nil {
		return err
	}
	defer f.release()

	switch first := f.first.GetKind().(type) {
	case *dispatchv1.CallResponse_Reply:
		x.answer(accept, first.Reply.GetMessage())
	case *dispatchv1.CallResponse_Stream:
		f.release() // from here on, the shard answers for a lost dispatcher
		x.relayLogged(first.Stream)
	case *dispatchv1.CallResponse_Message:
		x.relayUnlogged(f, first.Message)
	default:
		x.answer(accept, x.outcomeUnknown(f.whyLost()))
	}
	return nil
}

func (x *exchange) callRequest() *dispatchv1.CallRequest {
	request := &dispatchv1.CallRequest{Endpoint: x.Endpoint, Delivery: dispatchv1.Delivery_DELIVERY_REPLY, Message: x.body}
	if version := x.version(); x.session == nil && version.IsLegacy() {
		request.ProtocolVersion = string(version)
	}
	return request
}

// answer sends a lone response, which is empty if the client cancelled the call.
func (x *exchange) answer(accept accepted, response []byte) {
	cancelled := len(response) == 0
	if accept.prefersStream() || cancelled && accept.streams() {
		stream := reply.Open(x.w, 0)
		defer stream.Close()
		sendLast(stream, response)
		return
	}
	if cancelled { // JSON has no way to say nothing
		response = jsonrpc.NewError(x.message.ID(), jsonrpc.Errorf(codeCancelled, "the request was cancelled")).Encode()
	}
	reply.Whole(x.w, http.StatusOK, reply.JSON, response)
}

func sendLast(stream *reply.Stream, response []byte) {
	if len(response) > 0 {
		_ = stream.Send(reply.Event{Message: response}) // a client that has gone needs no answer
	}
}

func (x *exchange) outcomeUnknown(cause error) []byte {
	return jsonrpc.NewError(x.message.ID(), jsonrpc.OutcomeUnknown(fault.Message(cause))).Encode()
}

// relayLogged delivers a call that goes on in its session's log.
func (x *exchange) relayLogged(streamID uint64) {
	t := newTether(x.r.Context())
	defer t.release()
	x.watchStream(t)
	x.watchSession(t, func() {})
	start := follow.Cursor{Session: x.handle, Stream: streamID}
	follower := x.Events.After(start)
	defer follower.Close()
	stream := reply.Open(x.w, x.Heartbeat)
	defer stream.Close()

	x.prime(stream, start)
	err := x.relay(t.ctx, stream, follower, nil)
	comesBack := stream.Resumable() && (errors.Is(err, errDraining) || fault.Is(err, fault.TokenExpired))
	if err != nil && !comesBack {
		sendLast(stream, x.outcomeUnknown(err))
	}
}

// relayUnlogged delivers the call of a client with no session. Its messages have
// no ids, since they cannot be had again.
func (x *exchange) relayUnlogged(f *flight, first []byte) {
	x.watchStream(f.tether)
	stream := reply.Open(x.w, x.Heartbeat)
	defer stream.Close()
	for message, last := first, false; ; {
		if len(message) > 0 {
			if err := x.confirm(f.ctx); err != nil {
				sendLast(stream, x.outcomeUnknown(err))
				return
			}
			if stream.Send(reply.Event{Message: message}) != nil {
				return
			}
		}
		if last {
			return
		}
		response, err := f.responses.Recv()
		if err != nil {
			sendLast(stream, x.outcomeUnknown(f.whyLost()))
			return
		}
		if message, last = response.GetMessage(), response.GetReply() != nil; last {
			message = response.GetReply().GetMessage()
		}
	}
}
