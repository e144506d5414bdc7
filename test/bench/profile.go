package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// profile saves a profile of each of the server's processes that offers them.
// The kind is a path under /debug/pprof/.
func (l *lab) profile(s *server, label, kind string) error {
	var group errgroup.Group
	for _, p := range s.processes {
		if p.pprof == "" {
			continue
		}
		group.Go(func() error {
			data, err := fetch("GET", "http://"+p.pprof+"/debug/pprof/"+kind, "", "")
			if err != nil {
				return err
			}
			name := fmt.Sprintf("%s.%s.%s.pprof", strings.ReplaceAll(s.name, "/", "-"), p.name, label)
			return os.WriteFile(filepath.Join(l.profiles, name), data, 0o600)
		})
	}
	return group.Wait()
}
