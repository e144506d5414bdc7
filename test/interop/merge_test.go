//go:build interop

package interop

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
	"github.com/holdfast-mcp/holdfast/test/internal/wait"
)

const editorConfig = `{
	// An editor's own settings are none of Holdfast's business.
	"theme": "dark",
	"mcpServers": {
		"files": {"command": "node", "args": [%q, "${FILES}"]},
		"memory": {
			"command": "node",
			"args": [%q],
			"env": {"MEMORY_FILE_PATH": "${env:FILES}/memory.jsonl"}, // Not in node_modules.
		},
		/* The reference server. */
		"everything": {"type": "stdio", "command": "node", "args": [%q, "${UNSET:-stdio}"]},
		"remote": {"type": "http", "url": %q},
	},
}`

// linkedServer is the name of the Go server, whose tools have no prefix.
const linkedServer = "fixture"

func TestFiveServersShareOneURL(t *testing.T) {
	t.Parallel()
	need(t, "node")
	dir, remote := t.TempDir(), serveOverHTTP(t, buildConformanceServer(t))
	config := stack.NewConfig(t, nil)
	config.WriteText(t, fmt.Sprintf(editorConfig, script("server-filesystem"), script("server-memory"), script("server-everything"), remote))
	s := stack.Serve(t, stack.Options{Program: stack.GoServer, Config: config, Env: []string{"FILES=" + dir}})
	url, token, sampled := s.Edges[0].URL(), s.NewToken(t, "alice"), rand.Text()
	replies := answers{"sampling": fmt.Appendf(nil, `{"role":"assistant","model":"test","content":{"type":"text","text":%q}}`, sampled)}
	client := connectTypeScript(t, url, token, replies)
	client.await(streamOpened, 1)

	byPrefix := map[string]*typeScriptClient{"": connectTypeScript(t, url+"/"+linkedServer, token, replies)}
	for _, server := range []string{"files", "memory", "everything", "remote"} {
		byPrefix[server+"__"] = connectTypeScript(t, url+"/"+server, token, replies)
	}
	wantMergedTools(t, client, byPrefix)

	read, text := newFile(t, dir)
	read.Name = "files__" + read.Name
	wantText(t, client.callTool(read), text)
	wantText(t, client.callTool(&mcp.CallToolParams{Name: "increment", Arguments: struct{}{}}), "1")
	wantProgressThenResult(t, client, "everything__")
	for _, name := range []string{"everything__trigger-sampling-request", "remote__test_sampling"} {
		wantMention(t, client.callTool(&mcp.CallToolParams{Name: name, Arguments: map[string]string{"prompt": "Hello"}}), sampled)
	}
	wantPromptsRouted(t, client)
	wantResourcesRouted(t, client)
	wantSubscriptionsRouted(t, client)
}

// wantMergedTools waits, since a server that is slow to start is listed late.
func wantMergedTools(t *testing.T, merged *typeScriptClient, byPrefix map[string]*typeScriptClient) {
	t.Helper()
	wait.Eventually(t, "the merged list has the tools of each server's own endpoint", func() bool {
		var want []string
		for prefix, single := range byPrefix {
			for _, name := range toolNames(single) {
				want = append(want, prefix+name)
			}
		}
		slices.Sort(want)
		return slices.Equal(toolNames(merged), want)
	})
}

func wantPromptsRouted(t *testing.T, client *typeScriptClient) {
	t.Helper()
	wantResult(t, client, "getPrompt", &mcp.GetPromptParams{Name: "remote__test_simple_prompt"}, "a simple prompt for testing")
	wantResult(t, client, "complete", &mcp.CompleteParams{
		Ref:      &mcp.CompleteReference{Type: "ref/prompt", Name: "everything__completable-prompt"},
		Argument: mcp.CompleteParamsArgument{Name: "department", Value: "Eng"},
	}, `["Engineering"]`)
}

func wantResourcesRouted(t *testing.T, client *typeScriptClient) {
	t.Helper()
	// This call makes a resource that no earlier list has shown.
	client.callTool(&mcp.CallToolParams{Name: "everything__gzip-file-as-resource", Arguments: map[string]string{"name": "new.gz", "data": "data:,text"}})
	for uri, want := range map[string]string{
		graphURI:                         "entities",
		"test://template/7/data":         "Data for ID: 7",
		"demo://resource/dynamic/text/7": "Resource 7",
		"demo://resource/session/new.gz": "application/gzip",
	} {
		wantResult(t, client, "readResource", &mcp.ReadResourceParams{URI: uri}, want)
	}
	wantResult(t, client, "complete", &mcp.CompleteParams{
		Ref:      &mcp.CompleteReference{Type: "ref/resource", URI: "demo://resource/dynamic/text/{resourceId}"},
		Argument: mcp.CompleteParamsArgument{Name: "resourceId", Value: "7"},
	}, `["7"]`)
}

func wantSubscriptionsRouted(t *testing.T, client *typeScriptClient) {
	t.Helper()
	const watchedURI = "test://watched-resource" // The HTTP server updates it by itself.
	client.do("subscribe", &mcp.SubscribeParams{URI: watchedURI}, nil)
	client.do("subscribe", &mcp.SubscribeParams{URI: graphURI}, nil)
	remember(t, client, "anything")
	client.await(updated(graphURI), 1)
	client.await(updated(watchedURI), 1)
}

func updated(uri string) event {
	return event{Event: "notification", RPC: "notifications/resources/updated", URI: uri}
}

// toolNames returns the client's tools, sorted.
func toolNames(client *typeScriptClient) []string {
	client.t.Helper()
	var list mcp.ListToolsResult
	client.do("listTools", struct{}{}, &list)
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return names
}

func wantResult(t *testing.T, client *typeScriptClient, command string, params any, want string) {
	t.Helper()
	if got := client.try(command, params); !strings.Contains(string(got.Result), want) {
		t.Errorf("%s of %+v brought %s and the error %v, and should mention %s", command, params, got.Result, got.Error, want)
	}
}
