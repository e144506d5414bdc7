# The plugins are pinned in tools/go.mod, apart from the product's dependencies.
# Unlike go tool, go run heeds GOFLAGS, so it shares packages with CI's other builds.
version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: github.com/holdfast-mcp/holdfast/gen
plugins:
  - local: [go, -C, tools, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, -C, tools, run, google.golang.org/grpc/cmd/protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
  - local: [go, -C, tools, run, github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-grpc-gateway]
    out: gen
    strategy: all
    opt:
      - paths=source_relative
      - grpc_api_configuration=../proto/holdfast/admin/v1/routes.yaml
  # Beside the package that serves it, since go:embed reaches no further.
  - local: [go, -C, tools, run, github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-openapiv2]
    out: edge/internal/admin/openapi
    strategy: all
    opt:
      - grpc_api_configuration=../proto/holdfast/admin/v1/routes.yaml
      - openapi_configuration=../proto/holdfast/admin/v1/openapi.yaml
      - allow_merge=true
      - merge_file_name=admin
      - disable_service_tags=true
      - openapi_naming_strategy=simple
