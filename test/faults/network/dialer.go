package network

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// Dialer returns the name of the process that dialled an accepted loopback
// connection, or "" if it is none of pids. It needs Linux's /proc.
//
// Processes tell each other addresses, in the shard map and in Raft's
// configuration, so they cannot each be given a proxy of their own to dial.
func Dialer(accepted net.Conn, pids map[string]int) string {
	socket := "socket:[" + dialerInode(accepted) + "]"
	for name, pid := range pids {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
		for _, file := range files {
			if target, err := os.Readlink(file); err == nil && target == socket {
				return name
			}
		}
	}
	return ""
}

func dialerInode(accepted net.Conn) string {
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return ""
	}
	defer table.Close()
	const local, remote, inode = 1, 2, 9 // columns
	from, to := portSuffix(accepted.RemoteAddr()), portSuffix(accepted.LocalAddr())
	for rows := bufio.NewScanner(table); rows.Scan(); {
		row := strings.Fields(rows.Text())
		if len(row) > inode && strings.HasSuffix(row[local], from) && strings.HasSuffix(row[remote], to) {
			return row[inode]
		}
	}
	return ""
}

func portSuffix(address net.Addr) string { return fmt.Sprintf(":%04X", address.(*net.TCPAddr).Port) }
