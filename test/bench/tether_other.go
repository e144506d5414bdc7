//go:build !linux

package main

import "syscall"

// tether does nothing: only Linux can tie a process's life to its parent's.
func tether() *syscall.SysProcAttr { return nil }
