package streamable

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/holdfast-mcp/holdfast/edge/internal/refusal"
	"github.com/holdfast-mcp/holdfast/edge/internal/reply"
	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/internal/telemetry"
)

const (
	bodyTimeout = time.Minute
	// smallBody is as much memory as a Content-Length is trusted with.
	smallBody = 64 << 10
)

func (x *exchange) post() error {
	if err := x.receive(); err != nil {
		return err
	}
	isRequest, accept := len(x.owed) > 0, parseAccept(x.r.Header)
	if isRequest && !accept.json.allowed() && !accept.events.allowed() {
		return refusal.NotAcceptable.Errorf("Accept must allow %s or %s", reply.JSON, reply.EventStream)
	}
	if x.isModern() {
		return x.postModern(accept)
	}
	if isRequest && x.message.Method == protocol.MethodInitialize {
		return x.initialize(accept)
	}

	ctx, cancel := x.patience()
	defer cancel()
	if x.sessionID != "" {
		if err := x.enterSession(ctx); err != nil {
			return err
		}
	} else if x.mode == authv1.Mode_MODE_ON {
		return refusal.SessionRequired.Errorf("the %s header is missing: send initialize first, and then the id that it returns", protocol.HeaderSession)
	}
	if err := x.checkBatchVersion(); err != nil {
		return err
	}
	if err := x.deliverAll(ctx); err != nil {
		return err
	}
	if isRequest {
		return x.call(ctx, accept)
	}
	x.w.WriteHeader(http.StatusAccepted)
	return nil
}

// receive begins a POST of either transport.
func (x *exchange) receive() error {
	if err := x.admit(); err != nil {
		return err
	}
	if err := x.readMessage(); err != nil {
		return err
	}
	return x.Throttle.Charge(x.caller.GetUser(), len(x.owed))
}

func (x *exchange) readMessage() (err error) {
	defer x.excuse(time.Now())
	if mediaType, _ := parseMediaType(x.r.Header.Get("Content-Type")); mediaType != reply.JSON {
		return refusal.WrongContentType.Errorf("Content-Type must be %s", reply.JSON)
	}
	if err := x.readBody(); err != nil {
		return err
	}
	if err := jsonrpc.CheckDepth(x.body, x.MaxJSONDepth); err != nil {
		return refusal.NestedTooDeep.Wrap(err)
	}
	if jsonrpc.IsBatch(x.body) {
		return x.readBatch()
	}
	if x.message, err = jsonrpc.Parse(x.body); err != nil {
		return refusal.InvalidMessage.Wrap(err)
	}
	if x.message.Kind == jsonrpc.Request {
		x.owed = debts{x.message.ID()}
	}
	if ctx, receipt := telemetry.Receive(x.r.Context(), x.message); ctx != x.r.Context() {
		x.r, x.receipt = x.r.WithContext(ctx), receipt
	}
	return nil
}

func (x *exchange) readBody() error {
	limit := x.MaxBodyBytes
	tooLarge := func() error {
		return refusal.BodyTooLarge.Errorf("the body is larger than the limit of %d bytes (--max-body)", limit)
	}
	// Setting a deadline fails only on a connection whose reads fail too.
	connection := http.NewResponseController(x.w)
	_ = connection.SetReadDeadline(time.Now().Add(bodyTimeout))
	if x.r.ContentLength > int64(limit) {
		x.w.Header().Set("Connection", "close") // or net/http waits for the body before it answers
		return tooLarge()
	}
	var err error
	if size := x.r.ContentLength; size >= 0 && size <= smallBody {
		x.body = make([]byte, size)
		_, err = io.ReadFull(x.r.Body, x.body)
	} else {
		x.body, err = io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, int64(limit)))
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return refusal.BodyTooSlow.Errorf("the body did not arrive within %v", bodyTimeout)
	}
	if err != nil {
		return refusal.BodyUnreadable.Errorf("reading the body: %v", err)
	}
	_ = connection.SetReadDeadline(time.Time{})
	return nil
}

// conclude ends a POST's span, and attributes its refusal.
func (x *exchange) conclude(err error) error {
	if err == nil {
		x.receipt.End(x.handle, x.version(), "")
		return nil
	}
	refused := refusal.From(err)
	x.receipt.End(x.handle, x.version(), refused.Reason.Code)
	return x.attribute(refused)
}
