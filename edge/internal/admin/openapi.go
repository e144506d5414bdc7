package admin

import (
	_ "embed"
	"net/http"

	"github.com/holdfast-mcp/holdfast/edge/internal/reply"
)

// openAPIPath needs no token: the document is the same in every installation.
const openAPIPath = "/v1/openapi.json"

//go:embed openapi/admin.swagger.json
var openAPI []byte

func serveOpenAPI(w http.ResponseWriter) { reply.Whole(w, http.StatusOK, reply.JSON, openAPI) }
