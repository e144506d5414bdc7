package dispatch

import (
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast-mcp/holdfast/internal/lease"
	"github.com/holdfast-mcp/holdfast/internal/serverspec"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
)

// Reload swaps the servers. Those that are unchanged keep their connections, and
// the others finish their calls first. Sessions stay, and are told that their
// lists have changed. After an error nothing has changed.
//
// The caller must not change servers afterwards.
func (s *Service) Reload(servers []serverspec.Server) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	next := make(map[string]*served)
	if err := s.prepareLocked(next, servers); err != nil {
		retire(next, s.served)
		return err
	}
	if s.served != nil && maps.Equal(next, s.served) {
		return nil
	}

	var members []*roster.Server
	var byUser bool
	for name, server := range next {
		members, byUser = append(members, server.Server), byUser || server.settings.Isolation == serverspec.IsolationUser
		server.ForgetWarnings()
		if s.running && s.served[name] != server {
			server.Catalog.Warm(s.own)
		}
	}
	before := s.roster.Swap(roster.New(members))
	if before != nil {
		before.Outdate()
	}
	retire(s.served, next)
	s.served = next
	if moved := s.placeByUser.Swap(byUser) != byUser; s.running && (moved || !slices.Equal(before.Scopes(), s.roster.Load().Scopes())) {
		// An edge that does not hear of it only places sessions and advertises scopes less well.
		go func() { _ = s.grantor.Change(s.alive, lease.DescriptionKey) }()
	}
	s.tellSessions(before, s.roster.Load())
	return nil
}

// prepareLocked fills next, with the servers in service where they are unchanged.
func (s *Service) prepareLocked(next map[string]*served, servers []serverspec.Server) error {
	for _, settings := range servers {
		settings = settings.WithDefaults()
		if next[settings.Name] != nil {
			return fmt.Errorf("two servers are named %q", settings.Name)
		}
		server := s.served[settings.Name]
		if server == nil || !server.settings.Equal(settings) {
			var err error
			if server, err = s.newServed(settings); err != nil {
				return fmt.Errorf("server %q: %w", settings.Name, err)
			}
		}
		next[settings.Name] = server
	}
	return nil
}

func retire(servers, except map[string]*served) {
	for name, server := range servers {
		if except[name] != server {
			server.retire()
		}
	}
}

// tellSessions leaves out those that are not in memory, which are reviewed on their return.
func (s *Service) tellSessions(before, after *roster.Roster) {
	for _, session := range s.home.Residents() {
		// An endpoint that does not exist has no servers.
		was, _ := before.Endpoint(session.Endpoint)
		is, _ := after.Endpoint(session.Endpoint)
		if !slices.Equal(was.Servers, is.Servers) {
			s.methods.Changed(session)
		}
	}
}

// warm has a server that cannot start logged now, not when a client first comes.
func (s *Service) warm() {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.running = true
	for _, server := range s.served {
		server.Catalog.Warm(s.own)
	}
}
