//go:build soak && linux

// Package soak holds the tests that are too long or too heavy for CI.
package soak

import (
	"testing"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }
