package shard

// Reachable reports whether the shard's lease holds right now. It is always
// false for a Router that holds no leases.
func (s *Shard) Reachable() bool {
	if s.holder == nil {
		return false
	}
	_, err := s.holder.Current()
	return err == nil
}
