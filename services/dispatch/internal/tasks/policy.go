package tasks

import (
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/serverspec"
)

// Extension is the name under which clients and servers declare tasks.
const Extension = "io.modelcontextprotocol/tasks"

// ErrUndeclared answers a request that needs the Extension and does not declare it.
var ErrUndeclared = &jsonrpc.Error{
	Code:    jsonrpc.CodeMissingCapability,
	Message: "this request needs the client to declare the extension " + Extension,
	Data:    jsonrpc.Value(`{"requiredCapabilities":{"extensions":{"` + Extension + `":{}}}}`),
}

// slow is how long a call runs before TaskAuto makes a task of it.
const slow = 5 * time.Second

// A Policy is what is configured for one tool. The zero value is the default.
type Policy struct {
	Mode serverspec.TaskMode
	// AskFirst keeps a call's first round synchronous, so that only the retry
	// with the answers can become a task.
	AskFirst bool
}

// Decide says whether a round of a tools/call becomes a task, and after how long.
// declared is whether its request declares the Extension, and retry whether it
// brings the answers to an earlier round. The only error is ErrUndeclared.
func (p Policy) Decide(declared, retry bool) (after time.Duration, adopt bool, err error) {
	switch {
	case !declared && p.Mode == serverspec.TaskRequired:
		return 0, false, ErrUndeclared
	case !declared, p.Mode == serverspec.TaskNever, p.AskFirst && !retry:
		return 0, false, nil
	case p.Mode == serverspec.TaskAlways, p.Mode == serverspec.TaskRequired:
		return 0, true, nil
	default:
		return slow, true, nil
	}
}
