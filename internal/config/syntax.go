package config

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

var errEmpty = errors.New("the file is empty")

// parseDocument returns either syntax as YAML's tree, which keeps order and lines.
func parseDocument(path, content string) (*yaml.Node, error) {
	text, _, err := transform.String(unicode.BOMOverride(encoding.UTF8Validator), content)
	if err != nil {
		return nil, Position{File: path, Line: 1 + strings.Count(text, "\n")}.Errorf("this is not UTF-8: save the file as UTF-8")
	}
	parseText := parseJSON
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".yaml" || extension == ".yml" {
		parseText = parseYAML
	}
	root, err := parseText(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return root, nil
}

func parseYAML(text string) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errEmpty
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		case document.Content[0].Tag == nullTag:
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts here: want one", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

func parseJSON(text string) (*yaml.Node, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errEmpty
	}
	root, err := hujson.Parse([]byte(text + "\n")) // a comment on the last line needs its end
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %s", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	var ends lineEnds
	for offset, r := range text {
		if r == '\n' {
			ends = append(ends, offset)
		}
	}
	return ends.node(root), nil
}

// lineEnds are the offsets of a JSON text's newlines.
type lineEnds []int

func (ends lineEnds) node(json hujson.Value) *yaml.Node {
	before, _ := slices.BinarySearch(ends, json.StartOffset)
	node := &yaml.Node{Line: before + 1}
	switch json := json.Value.(type) {
	case *hujson.Object:
		node.Kind = yaml.MappingNode
		for _, member := range json.Members {
			node.Content = append(node.Content, ends.node(member.Name), ends.node(member.Value))
		}
	case *hujson.Array:
		node.Kind = yaml.SequenceNode
		for _, element := range json.Elements {
			node.Content = append(node.Content, ends.node(element))
		}
	case hujson.Literal:
		node.Kind, node.Value = yaml.ScalarNode, json.String()
		if json.Kind() == 'n' {
			node.Tag = nullTag
		}
	}
	return node
}
