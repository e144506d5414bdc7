// Holdfast puts any MCP server on the network and keeps its clients connected.
package main

import "github.com/holdfast-mcp/holdfast"

func main() {
	holdfast.Main()
}
