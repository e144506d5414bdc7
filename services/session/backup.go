package session

import (
	"io"

	backupv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/backup/v1"
	"github.com/holdfast-mcp/holdfast/internal/backup"
)

type backupServer struct {
	backupv1.UnimplementedShardBackupServiceServer
	shard server
}

func (b backupServer) Snapshot(_ *backupv1.SnapshotRequest, stream backup.Stream) error {
	if err := b.shard.admit(stream.Context()); err != nil {
		return err
	}
	return b.shard.store.Snapshot(func(file io.ReadSeeker) error { return backup.Send(stream, file) })
}
