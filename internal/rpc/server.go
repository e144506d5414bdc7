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
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

const (
	envelopeHeader = "holdfast-envelope-bin"

	// Sizes are limited where they enter, at the edge and at the upstream. gRPC's
	// own 4 MiB would only fail messages that were already accepted.
	maxMessage = math.MaxInt32
)

// NewServer returns a gRPC server, with reflection, that admits the other roles
// to everything, the admin token to what only reads, and anyone to health.
func NewServer(keys *Keys) *grpc.Server {
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(keys.admitUnary),
		grpc.ChainStreamInterceptor(keys.admitStream),
	)
	reflection.Register(server)
	return server
}

func (k *Keys) admitUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	ctx, err := k.admit(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	return handle(ctx, req)
}

func (k *Keys) admitStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	ctx, err := k.admit(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	return handle(service, admittedStream{stream, ctx})
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }

func (k *Keys) admit(ctx context.Context, method string) (context.Context, error) {
	if strings.HasPrefix(method, "/grpc.health.") {
		return ctx, nil
	}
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
