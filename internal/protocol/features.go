package protocol

// Methods that several parts of dispatch treat apart from the rest.
const (
	MethodCallTool     = "tools/call"
	MethodDiscover     = "server/discover"
	MethodGetPrompt    = "prompts/get"
	MethodInitialized  = "notifications/initialized"
	MethodLog          = "notifications/message"
	MethodPing         = "ping"
	MethodProgress     = "notifications/progress"
	MethodReadResource = "resources/read"
	MethodSetLevel     = "logging/setLevel"
	MethodSubscribe    = "resources/subscribe"
	MethodUnsubscribe  = "resources/unsubscribe"
)
