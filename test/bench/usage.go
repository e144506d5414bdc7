package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// cpuTimes are by process name.
type cpuTimes map[string]time.Duration

// cpu returns the time used so far by each of the server's processes, by all
// their children together, and by the benchmark itself.
func (s *server) cpu() cpuTimes {
	const tick = 10 * time.Millisecond
	times := cpuTimes{}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is well formed
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has just exited
		}
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		number := func(i int) int { n, _ := strconv.Atoi(fields[i]); return n }
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		parent, used := number(1), time.Duration(number(11)+number(12))*tick
		if i := slices.IndexFunc(s.processes, func(p *process) bool { return p.pid == pid }); i >= 0 {
			times[s.processes[i].name] += used
		} else if slices.ContainsFunc(s.processes, func(p *process) bool { return p.pid == parent }) {
			times["children"] += used
		} else if pid == os.Getpid() {
			times["client"] += used
		}
	}
	return times
}

// memory returns the bytes that the process has resident, less mapped files,
// which the kernel can take back.
func (p *process) memory() (float64, error) { return p.size("RssAnon:") }

// peakMemory returns the most that it has had resident, mapped files included.
func (p *process) peakMemory() (float64, error) { return p.size("VmHWM:") }

func (p *process) size(field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	if err != nil {
		return 0, err
	}
	var size float64
	_, rest, _ := strings.Cut(string(status), field)
	if _, err := fmt.Sscan(rest, &size); err != nil {
		return 0, fmt.Errorf("reading the memory of %s: %w", p.name, err)
	}
	return size * kib, nil
}
