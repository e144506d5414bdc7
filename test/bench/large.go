package main

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

func measureLargeResults(l *lab) error {
	heading("Large results", "Subject", "MiB", "ms", "ms per MiB", "Peak memory of one call, in sizes of its result")
	for _, size := range []int{1 * mib, 10 * mib, 20 * mib} {
		if err := l.alone([]subject{serveShared, rolesShared}, func(s *server) error { return l.printLarge(s, size) }); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) printLarge(s *server, size int) error {
	c, err := s.connect(0)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.echo(); err != nil { // starts the child
		return err
	}
	before, err := s.memory((*process).peakMemory)
	if err != nil {
		return err
	}
	if _, err := c.fill(size); err != nil {
		return err
	}
	after, err := s.memory((*process).peakMemory)
	if err != nil {
		return err
	}
	var multiples []string
	for i, p := range s.processes {
		multiples = append(multiples, fmt.Sprintf("%s %.1f", p.name, (after[i]-before[i])/float64(size)))
	}
	times := make([]time.Duration, l.rounds)
	for i := range times {
		if times[i], err = c.fill(size); err != nil {
			return err
		}
	}
	took := median(times)
	row(s.name, fmt.Sprint(size/mib), milliseconds(took), milliseconds(took/time.Duration(size/mib)), strings.Join(multiples, ", "))
	return l.profile(s, fmt.Sprintf("large%d-heap", size/mib), "heap?gc=1")
}

// fill calls for a text of size bytes, and returns how long it took to arrive.
func (c *client) fill(size int) (time.Duration, error) {
	c.compose("tools/call", fmt.Sprintf(`"name":"fill","arguments":{"count":%d}}}`, size))
	start := time.Now()
	if _, err := c.post(http.StatusOK); err != nil {
		return 0, err
	}
	took := time.Since(start)
	return took, checkResult(c.reply.Bytes(), c.id, []byte(`"text":"`+strings.Repeat("x", size)+`"`))
}
