//go:build linux

// Package network puts loopback TCP proxies between a test's processes, so that
// the links between them can be cut.
package network

import (
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
)

// A Cut parts two processes, in both directions.
type Cut struct {
	// B is empty to part A from all the others.
	A, B string
	// Reset closes connections. Otherwise they fall silent, and what was sent
	// meanwhile, even a close, arrives once the cut is mended.
	Reset bool
}

func (c Cut) parts(l *link) bool {
	joins := func(a, b string) bool { return a == c.A && (c.B == "" || b == c.B) }
	return joins(l.from, l.to) || joins(l.to, l.from)
}

// A link is one connection between two named processes.
type link struct {
	// from is empty until a cut names the process that holds dialer.
	from, to       string
	dialer         socket
	caller, callee net.Conn
}

func (l *link) close() {
	l.caller.Close()
	l.callee.Close()
}

// A Network is a set of proxies. It ends with its test.
type Network struct {
	t testing.TB

	mu     sync.Mutex
	mended sync.Cond
	pids   map[string]int
	cuts   []Cut
	links  map[*link]struct{}
}

// New returns a network with no proxies.
func New(t testing.TB) *Network {
	n := &Network{t: t, pids: map[string]int{}, links: map[*link]struct{}{}}
	n.mended.L = &n.mu
	t.Cleanup(func() { n.mend(func(Cut) bool { return true }) })
	return n
}

// Name says which process a name stands for from now on.
func (n *Network) Name(name string, pid int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pids[name] = pid
}

// Proxy listens at public for the named process, which listens at private.
func (n *Network) Proxy(name, public, private string) {
	n.t.Helper()
	listener, err := net.Listen("tcp", public)
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go n.connect(caller, name, private)
		}
	}()
}

// Cut applies a cut until mend is called.
func (n *Network) Cut(cut Cut) (mend func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts = append(n.cuts, cut)
	n.applyLocked(cut, slices.Collect(maps.Keys(n.links))...)
	return func() { n.mend(func(c Cut) bool { return c == cut }) }
}

func (n *Network) applyLocked(cut Cut, links ...*link) {
	a, b := socketsOf(n.pids[cut.A]), socketsOf(n.pids[cut.B])
	for _, l := range links {
		if a[l.dialer] {
			l.from = cut.A
		} else if b[l.dialer] {
			l.from = cut.B
		}
		if cut.Reset && cut.parts(l) {
			l.close()
		}
	}
}

func (n *Network) mend(matches func(Cut) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts = slices.DeleteFunc(n.cuts, matches)
	n.mended.Broadcast()
}

func (n *Network) connect(caller net.Conn, name, address string) {
	callee, err := net.Dial("tcp", address)
	if err != nil {
		caller.Close()
		return
	}
	l := &link{to: name, caller: caller, callee: callee}
	if l.dialer, err = dialerOf(caller); err != nil {
		panic(err) // the test may have ended, and without this no cut can be trusted
	}
	n.mu.Lock()
	n.links[l] = struct{}{}
	for _, cut := range n.cuts {
		n.applyLocked(cut, l)
	}
	n.mu.Unlock()

	go n.carry(l, caller, callee)
	n.carry(l, callee, caller)
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.links, l)
}

func (n *Network) carry(l *link, to io.Writer, from io.Reader) {
	defer l.close()
	for buffer := make([]byte, 32<<10); ; {
		size, readErr := from.Read(buffer)
		n.awaitWhole(l)
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

func (n *Network) awaitWhole(l *link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for slices.ContainsFunc(n.cuts, func(c Cut) bool { return c.parts(l) }) {
		n.mended.Wait()
	}
}
