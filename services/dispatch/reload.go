package dispatch

import "errors"

// Reload swaps the servers. After an error nothing has changed.
func (s *Service) Reload([]Server) error { return errors.ErrUnsupported }
