package refusal

import (
	"cmp"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/ratelimit"
)

const (
	// lineBurst lines may come at once for each reason, and then one a second.
	lineBurst = 20

	maxField = 200
	maxBody  = 600
)

var loggedHeaders = []string{"Accept", "Content-Type", "Content-Length", "MCP-Protocol-Version", "Mcp-Method", "Origin", "User-Agent"}

// tokens finds Holdfast's secrets, and JWTs, where a client has put one by mistake.
var tokens = regexp.MustCompile(`hf[acrs]?_\w+|eyJ[\w-]+\.[\w.-]*`)

// A journal logs refusals at a bounded rate.
type journal struct {
	log   *slog.Logger
	lines *sampler
}

func newJournal(log *slog.Logger) *journal {
	j := &journal{log: log}
	j.lines = newSampler(ratelimit.Rate{Count: lineBurst, Per: lineBurst * time.Second}, j.summarize)
	return j
}

func (j *journal) record(r *http.Request, refused *Error, body []byte) {
	if !j.lines.admit(refused.Reason) {
		return
	}
	attrs := []slog.Attr{
		slog.Int("status", refused.Reason.Status),
		slog.String("layer", string(refused.Reason.Layer)),
		slog.String("reason", refused.Reason.Code),
		slog.String("body", excerpt(string(body), maxBody)),
	}
	add := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, excerpt(value, maxField)))
		}
	}
	add("detail", refused.Detail)
	add("rpc_method", refused.Request.Method)
	add("http_method", r.Method)
	add("path", r.URL.Path)
	add("remote", r.RemoteAddr)
	add("host", r.Host)
	// Over HTTP+SSE the session's id is in the query, or leads the event id.
	inEventID, place, named := strings.Cut(r.Header.Get("Last-Event-ID"), ".")
	if !named {
		inEventID, place = "", inEventID
	}
	if id := cmp.Or(r.Header.Get("Mcp-Session-Id"), r.URL.Query().Get("sessionId"), inEventID); id != "" {
		add("session", string(ident.SessionHandle(id)))
	}
	add("last_event_id", place)
	for _, name := range loggedHeaders {
		add(strings.ReplaceAll(strings.ToLower(name), "-", "_"), r.Header.Get(name))
	}
	level := slog.LevelInfo
	if refused.Reason.Status >= http.StatusInternalServerError {
		level = slog.LevelWarn
	}
	j.log.LogAttrs(r.Context(), level, "request refused", attrs...)
}

func (j *journal) summarize(reason Reason, suppressed int) {
	j.log.Warn("more requests were refused than are logged",
		"status", reason.Status, "layer", string(reason.Layer), "reason", reason.Code, "suppressed", suppressed)
}

func excerpt(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return tokens.ReplaceAllString(text, "[token]")
}
