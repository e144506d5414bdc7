package client

import (
	"slices"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
)

var levelNames = []string{"", "debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// A Level is the severity of a log message. Higher is more severe.
type Level int

// NoLevel is the level of a client that has set none, and is shown everything.
const NoLevel Level = 0

// ParseLevel returns the level with a name, or NoLevel.
func ParseLevel(name string) Level { return Level(max(slices.Index(levelNames, name), 0)) }

func (l Level) String() string { return levelNames[l] }

// Level returns the least severity that the client wants to be shown.
func (c *Client) Level() Level {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.level
}

// SetLevel changes what Level returns.
func (c *Client) SetLevel(level Level) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.level = level
}

func (c *Client) wants(message jsonrpc.Message) bool {
	if message.Method != protocol.MethodLog {
		return true
	}
	params, _ := message.Params() // the client judges what has no known level
	name, _ := params.Text("level")
	level := ParseLevel(name)
	return level == NoLevel || level >= c.Level()
}
