package replica

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// keptEntries of the log stay behind a checkpoint, or about keptBytes if that is
	// less, so that a member that was away for a moment does not need the whole file.
	keptEntries     = 16384
	keptBytes       = 64 << 20
	checkpointEvery = 5 * time.Second
)

// trim bounds the log in bytes until ctx ends, since Raft only counts entries. Each
// time that the log has grown by keptBytes, it drops what came before those.
func (g *group) trim(ctx context.Context) {
	node := g.raft.Load()
	for mark := node.LastIndex(); ; {
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return
		}
		grown, last := g.journal.grown.Load(), node.LastIndex()
		if grown < keptBytes {
			continue
		}
		if err := checkpoint(ctx, node, min(last-mark, keptEntries)); err != nil {
			g.log.Debug("the log could not be trimmed yet", "error", err)
			continue
		}
		g.journal.grown.Add(-grown)
		mark = last
	}
}

// checkpoint takes one now, and keeps only so many entries behind it.
func checkpoint(ctx context.Context, node *raft.Raft, kept uint64) error {
	usual := node.ReloadableConfig()
	once := usual
	once.TrailingLogs = kept
	if err := node.ReloadConfig(once); err != nil {
		return err
	}
	_, err := await(ctx, node.Snapshot)
	return errors.Join(err, node.ReloadConfig(usual))
}
