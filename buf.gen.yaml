# The plugins are pinned in tools/go.mod, apart from the product's dependencies.
version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: github.com/holdfast-mcp/holdfast/gen
plugins:
  - local: [go, -C, tools, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, -C, tools, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
  - local: [go, -C, tools, tool, protoc-gen-grpc-gateway]
    out: gen
    strategy: all
    opt:
      - paths=source_relative
      - grpc_api_configuration=../proto/holdfast/admin/v1/routes.yaml
