// Package e2e tests Holdfast from outside, as real processes. It needs only Go.
package e2e

import (
	"testing"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }
