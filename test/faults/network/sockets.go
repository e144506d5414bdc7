//go:build linux

package network

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// A socket is named as the links in /proc/PID/fd name it.
//
// Processes tell each other addresses, in the shard map and in Raft's
// configuration, so they cannot each be given a proxy of their own to dial. The
// socket at the far end of a connection says whose it is.
type socket string

// socketsOf returns none for a process that has gone.
func socketsOf(pid int) map[socket]bool {
	folder := fmt.Sprintf("/proc/%d/fd", pid)
	files, _ := os.ReadDir(folder)
	sockets := make(map[socket]bool, len(files))
	for _, file := range files {
		if target, err := os.Readlink(filepath.Join(folder, file.Name())); err == nil {
			sockets[socket(target)] = true
		}
	}
	return sockets
}

// These are the messages of sock_diag(7).
type (
	diagID struct {
		SourcePort, DestinationPort [2]byte
		Source, Destination         [16]byte
		_                           uint32
		Cookie                      uint64
	}
	diagRequest struct {
		Header           syscall.NlMsghdr
		Family, Protocol uint8
		_                [6]byte
		ID               diagID
	}
	diagResponse struct {
		Header syscall.NlMsghdr
		_      [4]byte
		ID     diagID
		_      [4]uint32
		Inode  uint32
	}
)

const (
	diagByFamily = 20
	noCookie     = ^uint64(0)
)

// dialerOf returns the socket that dialled an accepted IPv4 loopback connection,
// or "" if it has gone. Searching /proc/net/tcp takes so long on a busy machine that
// callers time out and dial again, which makes it take longer.
func dialerOf(accepted net.Conn) (socket, error) {
	kernel, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return "", err
	}
	defer syscall.Close(kernel)

	request := diagRequest{Family: syscall.AF_INET, Protocol: syscall.IPPROTO_TCP, ID: diagID{Cookie: noCookie}}
	request.Header = syscall.NlMsghdr{Len: uint32(binary.Size(request)), Type: diagByFamily, Flags: syscall.NLM_F_REQUEST}
	request.ID.Source, request.ID.SourcePort = endpoint(accepted.RemoteAddr())
	request.ID.Destination, request.ID.DestinationPort = endpoint(accepted.LocalAddr())
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return "", err
	}
	if _, err := syscall.Write(kernel, message); err != nil {
		return "", err
	}
	var response diagResponse
	message = make([]byte, binary.Size(response))
	if _, err := syscall.Read(kernel, message); err != nil {
		return "", err
	}
	if _, err := binary.Decode(message, binary.NativeEndian, &response); err != nil || response.Header.Type != diagByFamily {
		return "", err
	}
	return socket(fmt.Sprintf("socket:[%d]", response.Inode)), nil
}

func endpoint(address net.Addr) (ip [16]byte, port [2]byte) {
	tcp := address.(*net.TCPAddr)
	copy(ip[:], tcp.IP.To4())
	binary.BigEndian.PutUint16(port[:], uint16(tcp.Port))
	return ip, port
}
