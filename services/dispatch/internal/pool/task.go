package pool

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/taskid"
)

const (
	// maxTaskLife is how long a task is remembered, unless its ttl is shorter.
	maxTaskLife = 24 * time.Hour
	// maxTasks is how many one connection remembers.
	maxTasks = 16384
)

// A task is work that a server goes on with after it has answered the call.
type task struct {
	client  *client.Client
	expires time.Time
	// needs has the scopes that its call needed.
	needs []string
	// settled says that the client has had its result, or has cancelled it.
	settled bool
}

// taskPrefix returns what goes before the ids of the server's tasks for a client.
func (l *Link) taskPrefix(c *client.Client) string {
	if strings.HasPrefix(c.Endpoint, "/mcp/") {
		return ""
	}
	return l.pool.config.Prefix
}

// show returns a server's message with its tasks as a client knows them.
func (l *Link) show(to *client.Client, message jsonrpc.Message) jsonrpc.Message {
	return taskid.Prefix(l.taskPrefix(to), message)
}

var errUnknownTask = jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "the task is not known")

func (c *connection) forwardAboutTask(call *client.Call, params jsonrpc.Object) (jsonrpc.Message, error) {
	id, _ := params.Text("taskId")
	if c.link.key.scope == Shared && !c.mayName(call.Client, id) {
		return jsonrpc.Message{}, errUnknownTask
	}
	response, err := c.relay(call)
	if method := call.Request.Method; err == nil && (method == "tasks/result" || method == "tasks/cancel" && !response.IsError()) {
		c.link.pool.mu.Lock()
		defer c.link.pool.mu.Unlock()
		if t := c.tasks[id]; t != nil {
			t.settled = true
		}
	}
	return response, err
}

// checkRelatedTask refuses params that relate to a task of another user, or that
// the server might read so.
func (c *connection) checkRelatedTask(asker *client.Client, params jsonrpc.Object) error {
	id, named, err := relatedTaskID(params)
	if err != nil {
		return jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%v", err)
	}
	if named && !c.mayName(asker, id) {
		return errUnknownTask
	}
	return nil
}

// mayName reports whether id names a task of the asker's user.
func (c *connection) mayName(asker *client.Client, id string) bool {
	c.link.pool.mu.Lock()
	defer c.link.pool.mu.Unlock()
	t := c.tasks[id]
	return t != nil && ident.SameUser(t.client.User, asker.User)
}

// HasTask reports whether the link's server has made a task with this id for c's user.
func (l *Link) HasTask(c *client.Client, id string) bool {
	l.pool.mu.Lock()
	conn := l.conn
	l.pool.mu.Unlock()
	return conn != nil && conn.mayName(c, id)
}

// TaskScopes returns the scopes that were needed by the call that made a task.
func (l *Link) TaskScopes(id string) []string {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if l.conn == nil || l.conn.tasks[id] == nil {
		return nil
	}
	return l.conn.tasks[id].needs
}

func (c *connection) noteTask(owner *client.Client, needs []string, result jsonrpc.Value) {
	object, _ := jsonrpc.ParseObject(result) // what is unreadable starts no task
	created, _ := object.Object("task")
	id, _ := created.Text("taskId")
	if id == "" {
		return
	}
	life := maxTaskLife
	if ttl, err := strconv.ParseFloat(string(created.Get("ttl")), 64); err == nil && ttl < float64(life.Milliseconds()) {
		life = time.Duration(ttl) * time.Millisecond
	}
	c.link.pool.mu.Lock()
	defer c.link.pool.mu.Unlock()
	if len(c.tasks) >= maxTasks {
		delete(c.tasks, c.spareTaskLocked(owner))
	}
	c.tasks[id] = &task{client: owner, needs: needs, expires: time.Now().Add(life)}
}

// spareTaskLocked returns the task that is missed least: a settled one, then one
// of the user who needs the room, then anyone's.
func (c *connection) spareTaskLocked(owner *client.Client) string {
	var own, other string
	for id, t := range c.tasks {
		switch {
		case t.settled:
			return id
		case ident.SameUser(t.client.User, owner.User):
			own = id
		default:
			other = id
		}
	}
	return cmp.Or(own, other)
}

// awaitedLocked reports whether the server has a task that a client, of those
// that match, has yet to collect.
func (c *connection) awaitedLocked(matches func(*client.Client) bool) bool {
	now := time.Now()
	for _, t := range c.tasks {
		if !t.settled && now.Before(t.expires) && matches(t.client) {
			return true
		}
	}
	return false
}

// taskOfLocked returns the task that a server's message is about, or nil.
func (c *connection) taskOfLocked(message jsonrpc.Message) *task {
	if c == nil || len(c.tasks) == 0 {
		return nil
	}
	params, _ := message.Params() // unreadable ones name no task
	id, _, _ := relatedTaskID(params)
	if message.Method == taskid.MethodStatus {
		id, _ = params.Text("taskId")
	}
	return c.tasks[id]
}

// collectsLocked reports whether call is its user's wait for the result of t.
func (c *connection) collectsLocked(call *client.Call, t *task) bool {
	if call.Request.Method != "tasks/result" {
		return false
	}
	params, _ := call.Outgoing().Params() // unreadable ones name no task
	id, _ := params.Text("taskId")
	return c.tasks[id] == t && ident.SameUser(call.Client.User, t.client.User)
}

func relatedTaskID(params jsonrpc.Object) (id string, named bool, err error) {
	meta, err := params.Object("_meta")
	if err != nil || meta.Get(taskid.MetaRelated) == nil {
		return "", false, err
	}
	related, err := meta.Object(taskid.MetaRelated)
	id, _ = related.Text("taskId")
	return id, true, err
}
