package config

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestWatchReportsEachSettledChangeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "mcp.yaml")
		must := func(errs ...error) {
			t.Helper()
			if err := errors.Join(errs...); err != nil {
				t.Fatal(err)
			}
		}
		write := func(path, value string) error { return os.WriteFile(path, []byte("holdfast: {a: "+value+"}"), 0o600) }
		must(write(path, "first"))
		file, err := Read(path)
		must(err)

		signals, reports := make(chan os.Signal, 1), make(chan string, 10)
		go file.Watch(t.Context(), signals, func(file *File, err error) {
			if err != nil {
				reports <- "error"
			} else {
				reports <- file.Settings[0].Values[0]
			}
		})
		after := func(polls int, want ...string) {
			t.Helper()
			time.Sleep(time.Duration(polls) * pollEvery)
			synctest.Wait()
			var got []string
			for len(reports) > 0 {
				got = append(got, <-reports)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		after(5)

		must(write(path, "half"))
		after(1)
		must(write(path, "whole"))
		after(5, "whole")

		must(write(path, "["))
		after(5, "error")
		must(os.Remove(path))
		after(5, "error")

		// A ConfigMap's file is a link, whose target is swapped.
		for _, version := range []string{"one", "two"} {
			target, link := filepath.Join(dir, version), filepath.Join(dir, "link")
			must(write(target, version), os.Symlink(target, link), os.Rename(link, path))
			after(5, version)
		}

		signals <- syscall.SIGHUP
		after(0, "two")
	})
}
