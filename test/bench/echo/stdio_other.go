//go:build !linux

package main

import (
	"io"
	"os"
)

var stdio = struct {
	io.Reader
	io.Writer
}{os.Stdin, os.Stdout}
