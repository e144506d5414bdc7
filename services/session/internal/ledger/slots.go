package ledger

import (
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
)

// Identity says whose file this is. It is empty until the file is founded.
func (v View) Identity() (*sessionv1.Identity, error) {
	identity := new(sessionv1.Identity)
	_, err := v.get(meta, identityKey, identity)
	return identity, err
}

// found names the file, unless it has a name.
func (c *change) found(identity *sessionv1.Identity) error {
	if c.tx.Bucket(meta).Get(identityKey) != nil {
		return nil
	}
	return c.put(meta, identityKey, identity)
}

// join claims the shard's slots the first time. After that the file decides
// what the shard owns, and the map only improves its redirects.
func (c *change) join(shardMap *clusterv1.ShardMap) error {
	identity, err := c.Identity()
	if err != nil {
		return err
	}
	first := identity.GetClusterId() == ""
	if shardMap.GetClusterId() == "" || len(shardMap.GetSlots()) != ident.Slots {
		return fault.New(fault.Misconfigured, "auth's shard map must name a cluster and have %d slots", ident.Slots)
	}
	if !first && identity.GetClusterId() != shardMap.GetClusterId() {
		return fault.New(fault.Misconfigured, "shard %s belongs to cluster %s, not %s: check --auth",
			identity.GetName(), identity.GetClusterId(), shardMap.GetClusterId())
	}
	addresses := make(map[string]string)
	for _, shard := range shardMap.GetShards() {
		addresses[shard.GetName()] = shard.GetAddress()
	}
	for slot, owner := range shardMap.GetSlots() {
		key, known := slotKey(ident.Slot(slot)), new(sessionv1.SlotRecord)
		if _, err := c.get(slots, key, known); err != nil {
			return err
		}
		owned := owner.GetShard() == identity.GetName()
		if !first && (owned != known.GetOwned() || owner.GetEpoch() < known.GetEpoch()) {
			continue
		}
		shard := &clusterv1.Shard{Name: owner.GetShard(), Address: addresses[owner.GetShard()]}
		if err := c.put(slots, key, &sessionv1.SlotRecord{Owned: owned, Owner: shard, Epoch: owner.GetEpoch()}); err != nil {
			return err
		}
	}
	identity.ClusterId = shardMap.GetClusterId()
	return c.put(meta, identityKey, identity)
}

// checkOwner refuses a handle that is malformed or in another shard's slot.
func (v View) checkOwner(handle ident.Handle) error {
	if _, ok := ident.ParseHandle(string(handle)); !ok {
		return fault.New(fault.Invalid, "a handle is 16 lower-case hex digits")
	}
	record := new(sessionv1.SlotRecord)
	switch found, err := v.get(slots, slotKey(handle.Slot()), record); {
	case err != nil:
		return err
	case !found:
		return fault.New(fault.Unavailable, "the shard has not joined its cluster yet")
	case record.GetOwned():
		return nil
	}
	refusal := fault.New(fault.NotOwner, "slot %d belongs to shard %s at %s",
		handle.Slot(), record.GetOwner().GetName(), record.GetOwner().GetAddress())
	refusal.Redirect = &clusterv1.Redirect{Shard: record.GetOwner(), Epoch: record.GetEpoch()}
	return refusal
}

// Slots says who the shard is and what it owns.
func (v View) Slots() (*sessionv1.GetSlotsResponse, error) {
	identity, err := v.Identity()
	if err != nil {
		return nil, err
	}
	response := &sessionv1.GetSlotsResponse{
		Name:      identity.GetName(),
		ClusterId: identity.GetClusterId(),
		Sessions:  uint64(v.tx.Bucket(sessions).Stats().KeyN),
	}
	for slot := range ident.Slot(ident.Slots) {
		record := new(sessionv1.SlotRecord)
		if _, err := v.get(slots, slotKey(slot), record); err != nil {
			return nil, err
		}
		if record.GetOwned() {
			response.Slots = append(response.Slots, uint32(slot))
		}
	}
	return response, nil
}
