package state

import (
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/store"
)

// ShardMap returns the shard map, or an Unavailable fault before the first join.
func ShardMap(tx *bbolt.Tx) (*clusterv1.ShardMap, error) {
	shardMap := new(clusterv1.ShardMap)
	found, err := store.Get(tx.Bucket(singletonsBucket), shardMapKey, shardMap)
	if !found {
		return nil, fault.New(fault.Unavailable, "no session shard has joined yet")
	}
	return shardMap, err
}

func join(tx *bbolt.Tx, command *authv1.JoinCommand) (*clusterv1.ShardMap, error) {
	if tx.Bucket(singletonsBucket).Get(shardMapKey) == nil {
		return found(tx, command)
	}
	shardMap, err := ShardMap(tx)
	if err != nil {
		return nil, err
	}
	name := command.GetName()
	if id := command.GetClusterId(); id != "" && id != shardMap.GetClusterId() {
		return nil, fault.New(fault.Misconfigured,
			"shard %s belongs to cluster %s, but this auth keeps cluster %s: check --auth and --data", name, id, shardMap.GetClusterId())
	}
	member := shardNamed(shardMap, name)
	if member == nil {
		return shardMap, nil
	}
	if disk := tx.Bucket(disksBucket).Get([]byte(name)); disk != nil && string(disk) != command.GetDiskId() {
		return nil, fault.New(fault.Misconfigured,
			"shard %s joined this cluster with another file, which holds its sessions: put that file back, or check --name and --data", name)
	}
	if address := shardNamed(command.GetProposal(), name).GetAddress(); address != "" && address != member.GetAddress() {
		member.Address = address
		shardMap.Version++
	}
	return shardMap, admit(tx, command, shardMap)
}

func found(tx *bbolt.Tx, command *authv1.JoinCommand) (*clusterv1.ShardMap, error) {
	name := command.GetName()
	if id := command.GetClusterId(); id != "" {
		return nil, fault.New(fault.Misconfigured,
			"shard %s belongs to cluster %s, which this auth does not know: put auth's file back, or check --auth and --data", name, id)
	}
	if shardNamed(command.GetProposal(), name) == nil {
		return nil, fault.New(fault.Misconfigured,
			"shard %s is not in the list of shards that would found the cluster: check --name and --shards", name)
	}
	return proto.CloneOf(command.GetProposal()), admit(tx, command, command.GetProposal())
}

func admit(tx *bbolt.Tx, command *authv1.JoinCommand, shardMap *clusterv1.ShardMap) error {
	if err := tx.Bucket(disksBucket).Put([]byte(command.GetName()), []byte(command.GetDiskId())); err != nil {
		return err
	}
	return store.Put(tx.Bucket(singletonsBucket), shardMapKey, shardMap)
}

func shardNamed(shardMap *clusterv1.ShardMap, name string) *clusterv1.Shard {
	for _, shard := range shardMap.GetShards() {
		if shard.GetName() == name {
			return shard
		}
	}
	return nil
}
