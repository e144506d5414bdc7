package shard

import (
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/holdfast-mcp/holdfast/internal/ident"
)

// Propose returns, for each slot, the shard that it belongs on. It uses
// rendezvous hashing, a consistent hash that needs no virtual nodes: the result
// depends only on the set of names, and adding or removing a shard moves only
// the slots that it gains or had.
func Propose(names []string) [ident.Slots]string {
	var owners [ident.Slots]string
	for slot := range owners {
		owners[slot] = Pick(names, strconv.Itoa(slot))
	}
	return owners
}

// Pick returns the name that ranks first for key, or "" if there are no names.
func Pick(names []string, key string) string {
	var best string
	var bestScore uint64
	for _, name := range names {
		score := xxhash.Sum64String(name + "\x00" + key)
		if best == "" || score > bestScore || score == bestScore && name < best {
			best, bestScore = name, score
		}
	}
	return best
}
