package main

import "syscall"

// tether ends a process even if the benchmark dies with no chance to clean up.
func tether() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
