package config

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// A Tool is what the file says about one of a server's tools.
type Tool struct {
	// Task is "auto", "always", "required", "never", or empty if the file does not say.
	Task     string
	AskFirst bool
	Scopes   []string
	// RateLimit is a rate such as "60/m", or empty.
	RateLimit string
}

func (e *entry) readTools(v value) {
	if v.node.Kind == yaml.SequenceNode {
		v.warn(`a list is ignored here: to choose tools, use "includeTools"`)
		return
	}
	e.Tools = make(map[string]Tool)
	for _, member := range slices.DeleteFunc(v.members(), value.isNull) {
		e.Tools[member.name] = readTool(member)
	}
}

func readTool(v value) (tool Tool) {
	for _, member := range slices.DeleteFunc(v.members(), value.isNull) {
		switch member.name {
		case "task":
			if tool.Task = member.node.Value; !slices.Contains([]string{"auto", "always", "required", "never"}, tool.Task) {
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
