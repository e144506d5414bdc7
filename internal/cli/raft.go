package cli

import (
	"github.com/spf13/pflag"

	"github.com/holdfast-mcp/holdfast/internal/replica"
)

var peerList = kind[[]replica.Peer]{"ID=ADDR,…", replica.ParsePeers}

func addRaftFlags(flags *pflag.FlagSet, id *string, peers *[]replica.Peer) {
	flags.StringVar(id, "raft-id", "", "this member's `ID` in --raft-peers")
	peerList.add(flags, peers, "raft-peers", "", "run as a member of a group: every member, this one too, at its gRPC port")
}
