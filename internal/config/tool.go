package config

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-mcp/holdfast/internal/serverspec"
)

func (e *entry) readTools(v value) {
	if v.node.Kind == yaml.SequenceNode {
		v.warn(`a list is ignored here: to choose tools, use "includeTools"`)
		return
	}
	e.Tools = make(map[string]serverspec.Tool)
	for _, member := range slices.DeleteFunc(v.members(), value.isNull) {
		e.Tools[member.name] = readTool(member)
	}
}

func readTool(v value) (tool serverspec.Tool) {
	for _, member := range slices.DeleteFunc(v.members(), value.isNull) {
		switch member.name {
		case "task":
			if tool.Task = serverspec.TaskMode(member.node.Value); !tool.Task.Known() {
				member.fail("want auto, always, required or never")
			}
		case "askFirst":
			tool.AskFirst = member.boolean()
		case "scopes":
			tool.Scopes = readScopes(member)
		case "rateLimit":
			tool.RateLimit = readRateLimit(member)
		default:
			unknownKey(member, []string{"askFirst", "rateLimit", "scopes", "task"})
		}
	}
	return tool
}
