package config

import (
	"context"
	"os"
	"time"
)

// pollEvery is also how long a change must stand before it counts as complete.
const pollEvery = 500 * time.Millisecond

// A reading is a file's content, or why there is none.
type reading struct{ content, failure string }

// Watch calls changed with the file, or with the reason that it cannot be read,
// once for each change and for each signal, until ctx ends.
//
// It compares content, which no rename or swap of symbolic links can hide.
func (f *File) Watch(ctx context.Context, signals <-chan os.Signal, changed func(*File, error)) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	reported := reading{content: f.content}
	previous := reported
	for {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-signals:
			asked = true
		case <-ticker.C:
		}
		content, err := readContent(f.path)
		current := reading{content: content}
		if err != nil {
			current.failure = err.Error()
		}
		settled := current == previous && current != reported
		previous = current
		if !asked && !settled {
			continue
		}
		if reported = current; err != nil {
			changed(nil, err)
		} else {
			changed(parse(f.path, content))
		}
	}
}
