package tasks

import (
	"fmt"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// Extension is the name under which clients and servers declare tasks.
const Extension = "io.modelcontextprotocol/tasks"

// ErrUndeclared answers a request that needs the Extension and does not declare it.
var ErrUndeclared = &jsonrpc.Error{
	Code:    jsonrpc.CodeMissingCapability,
	Message: "this request needs the client to declare the extension " + Extension,
	Data:    jsonrpc.Value(`{"requiredCapabilities":{"extensions":{"` + Extension + `":{}}}}`),
}

// A Mode says when a tool's calls become tasks. The zero value is Auto.
type Mode string

// The modes.
const (
	// Auto makes a task of a call that proves slow.
	Auto Mode = "auto"
	// Always makes a task at once.
	Always Mode = "always"
	// Required is Always, and refuses clients that do not declare the Extension.
	Required Mode = "required"
	Never    Mode = "never"
)

// slow is how long a call runs before Auto makes a task of it.
const slow = 5 * time.Second

// A Policy is what is configured for one tool. The zero value is the default.
type Policy struct {
	Mode Mode
	// AskFirst keeps a call's first round synchronous, so that only the retry
	// with the answers can become a task.
	AskFirst bool
}

// Check refuses a Mode that does not exist.
func (p Policy) Check() error {
	switch p.Mode {
	case "", Auto, Always, Required, Never:
		return nil
	default:
		return fmt.Errorf("task %q is not auto, always, required or never", p.Mode)
	}
}

// Decide says whether a round of a tools/call becomes a task, and after how long.
// declared is whether its request declares the Extension, and retry whether it
// brings the answers to an earlier round. The only error is ErrUndeclared.
func (p Policy) Decide(declared, retry bool) (after time.Duration, adopt bool, err error) {
	switch {
	case !declared && p.Mode == Required:
		return 0, false, ErrUndeclared
	case !declared, p.Mode == Never, p.AskFirst && !retry:
		return 0, false, nil
	case p.Mode == Always, p.Mode == Required:
		return 0, true, nil
	default:
		return slow, true, nil
	}
}
