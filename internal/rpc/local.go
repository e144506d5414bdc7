package rpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-mcp/holdfast/internal/crew"
	"github.com/holdfast-mcp/holdfast/internal/telemetry"
)

// Local lets the roles of one process make their unary calls without the socket.
// A handler sees what it would have seen over it, and so does its caller.
type Local struct {
	server  grpc.ServiceRegistrar
	address string
	methods map[string]localMethod
	crew    *crew.Crew
}

type localMethod struct {
	service any
	handle  grpc.MethodHandler
}

// NewLocal returns the short way to a server that is dialled at address. It keeps
// idle goroutines while lifetime lasts.
func NewLocal(lifetime context.Context, server grpc.ServiceRegistrar, address string) *Local {
	return &Local{server: server, address: address, methods: make(map[string]localMethod), crew: crew.New(lifetime.Done())}
}

// RegisterService adds a service to the server, which must not be serving yet.
func (l *Local) RegisterService(description *grpc.ServiceDesc, service any) {
	l.server.RegisterService(description, service)
	for _, method := range description.Methods {
		l.methods["/"+description.ServiceName+"/"+method.MethodName] = localMethod{service, method.Handler}
	}
}

func (l *Local) dialOption(address string) grpc.DialOption {
	if l == nil || address != l.address {
		return grpc.EmptyDialOption{}
	}
	return grpc.WithUnaryInterceptor(l.intercept)
}

// intercept leaves to gRPC a call that needs its spans, and any call while the
// server is not serving.
func (l *Local) intercept(ctx context.Context, name string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if conn.GetState() == connectivity.Ready && ctx.Err() == nil && !telemetry.Traced(ctx) {
		if method, ok := l.methods[name]; ok {
			return l.call(ctx, method, request.(proto.Message), reply.(proto.Message))
		}
	}
	return invoke(ctx, name, request, reply, conn, options...)
}

func (l *Local) call(ctx context.Context, method localMethod, request, reply proto.Message) error {
	encoded, err := proto.Marshal(request)
	if err != nil {
		return status.Errorf(codes.Internal, "encoding the request: %v", err)
	}
	served, cancel := arrive(ctx)
	defer cancel()

	// On another goroutine, so that a stuck disk cannot keep the caller past its deadline.
	var response any
	done := make(chan error, 1)
	l.crew.Go(func() {
		var err error
		decode := func(into any) error { return proto.Unmarshal(encoded, into.(proto.Message)) }
		response, err = method.handle(method.service, served, decode, nil)
		done <- err
	})
	select {
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	case err = <-done:
	}
	if err != nil {
		return statusError(err)
	}
	proto.Merge(reply, response.(proto.Message))
	return nil
}

// arrive returns a context with only what a call carries: its caller, its
// metadata and its deadline.
func arrive(ctx context.Context) (context.Context, context.CancelFunc) {
	headers, _ := metadata.FromOutgoingContext(ctx)
	served := WithCaller(metadata.NewIncomingContext(context.Background(), headers), CallerFrom(ctx))
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(served, deadline)
	}
	return context.WithCancel(served)
}

// statusError is what a gRPC server makes of a handler's error.
func statusError(err error) error {
	if known, ok := status.FromError(err); ok {
		return known.Err()
	}
	return status.FromContextError(err).Err()
}
