package main

// A subject is something to measure.
type subject struct {
	name string
	// modern makes its clients speak 2026-07-28, without sessions.
	modern bool
	start  func(*lab) (*server, error)
}

// A server is a subject that is running.
type server struct {
	subject
	// address serves /mcp.
	address   string
	processes []*process
	clients   []*client
	// admin is the URL of Holdfast's REST API, and tokens are its users'.
	admin, adminToken string
	tokens            []token
}

var (
	serveShared  = subject{name: "serve/shared", start: startServe("shared")}
	serveSession = subject{name: "serve/session", start: startServe("session")}
	rolesShared  = subject{name: "roles/shared", start: startRoles("shared")}
	rolesSession = subject{name: "roles/session", start: startRoles("session")}

	replicatedShared  = subject{name: "replicated/shared", start: startReplicated("shared")}
	replicatedSession = subject{name: "replicated/session", start: startReplicated("session")}

	serveModern     = subject{name: "serve/modern", start: startServe("shared", "-modern"), modern: true}
	serveTranslated = subject{name: "serve/translated", start: startServe("shared"), modern: true}
	rolesModern     = subject{name: "roles/modern", start: startRoles("shared", "-modern"), modern: true}
	rolesTranslated = subject{name: "roles/translated", start: startRoles("shared"), modern: true}

	mcpProxy     = subject{name: "mcp-proxy", start: startMCPProxy}
	supergateway = subject{name: "supergateway", start: startSupergateway}
	goSDK        = goPeer("go-sdk")
	mcpGo        = goPeer("mcp-go")
	netHTTP      = goPeer("net-http")
)
