package rpc

import (
	"context"
	"math"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/holdfast-mcp/holdfast/internal/telemetry"
)

const (
	envelopeHeader = "holdfast-envelope-bin"

	// Sizes are limited where they enter, at the edge and at the upstream. gRPC's
	// own 4 MiB would only fail messages that were already accepted.
	maxMessage = math.MaxInt32

	// The windows are fixed because gRPC otherwise sizes them by answering nearly
	// every small message with a ping. A stream that is not read holds one window.
	streamWindow = 1 << 20
	connWindow   = 16 << 20
)

// NewServer returns a gRPC server, with reflection, that admits the other roles
// to everything, the admin token to what only reads, and anyone to health.
func NewServer(keys *Keys) *grpc.Server {
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		telemetry.ServerOption(),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2, PermitWithoutStream: true}),
		grpc.Creds(Transport(keys.TLS)),
		grpc.InTapHandle(keys.admit),
	)
	reflection.Register(server)
	return server
}

// admit sees a call's headers before any of its messages is read. It runs on the
// connection's reader, so it must not block.
func (k *Keys) admit(ctx context.Context, call *tap.Info) (context.Context, error) {
	admitted, err := k.authorize(ctx, call.FullMethodName)
	switch {
	case err == nil:
		trustConnection(ctx)
		return admitted, nil
	case strings.HasPrefix(call.FullMethodName, "/grpc.health."):
		return ctx, nil
	default:
		return ctx, err
	}
}

func (k *Keys) authorize(ctx context.Context, method string) (context.Context, error) {
	if sealed := metadata.ValueFromIncomingContext(ctx, envelopeHeader); len(sealed) == 1 {
		envelope, err := k.open(sealed[0], method)
		if err != nil {
			return nil, status.Error(codes.Unauthenticated, err.Error())
		}
		return WithCaller(ctx, envelope.GetCaller()), nil
	}
	if header := metadata.ValueFromIncomingContext(ctx, "authorization"); len(header) != 1 || !k.IsAdmin(header[0]) {
		return nil, status.Error(codes.Unauthenticated, `send the admin token as "authorization: Bearer …"`)
	}
	if !strings.HasPrefix(method, "/grpc.reflection.") && !onlyReads(method) {
		return nil, status.Errorf(codes.PermissionDenied, "the admin token does not open %s: use the admin API", method)
	}
	return ctx, nil
}

// onlyReads reports whether a method's proto marks it NO_SIDE_EFFECTS.
func onlyReads(method string) bool {
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", "."))
	descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if err != nil {
		return false
	}
	options, _ := descriptor.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS
}
