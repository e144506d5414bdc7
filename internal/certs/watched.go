// Package certs turns certificate files into TLS settings that follow the files
// as they change.
package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// Reading the files again, unlike asking the kernel for events, sees every way of
// replacing them, such as the swap of a symbolic link further up the path.
const pollEvery = time.Second

// watched holds the last good settings that a set of files gave.
type watched struct {
	paths []string
	parse func(contents [][]byte) (*tls.Config, error)

	current           atomic.Pointer[tls.Config]
	accepted, refused [][]byte
}

// Watch takes up changes to the files until ctx ends. Open connections stay as
// they are.
func (w *watched) Watch(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.poll(log)
		case <-ctx.Done():
			return
		}
	}
}

func (w *watched) poll(log *slog.Logger) {
	contents, err := w.read()
	if err == nil && same(contents, w.accepted) {
		w.refused = nil
		return
	}
	// Refused files are tried again, since a certificate may have yet to become valid.
	if err == nil {
		err = w.accept(contents)
	}
	switch {
	case err == nil:
		log.Info("reloaded the certificate", "file", w.paths[0], "expires", w.current.Load().Certificates[0].Leaf.NotAfter)
	case !same(contents, w.refused):
		w.refused = contents
		log.Warn("keeping the old certificate", "file", w.paths[0], "error", err)
	}
}

func (w *watched) load() error {
	contents, err := w.read()
	if err != nil {
		return err
	}
	return w.accept(contents)
}

func (w *watched) read() ([][]byte, error) {
	contents, errs := make([][]byte, len(w.paths)), make([]error, len(w.paths))
	for i, path := range w.paths {
		contents[i], errs[i] = os.ReadFile(path)
	}
	return contents, errors.Join(errs...)
}

func (w *watched) accept(contents [][]byte) error {
	config, err := w.parse(contents)
	if err != nil {
		return err
	}
	w.current.Store(config)
	w.accepted, w.refused = contents, nil
	return nil
}

func same(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }
