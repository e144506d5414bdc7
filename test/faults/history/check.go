package history

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"
)

// A Promise is a row of docs/guarantees.md.
type Promise string

// The promises that a history can break.
const (
	Durable          Promise = "Durable"
	AnyEdge          Promise = "Any edge"
	HonestStatus     Promise = "Honest status"
	RevokedMeansGone Promise = "Revoked means gone"
	Resumable        Promise = "Resumable"
	AtMostOnce       Promise = "At most once"
	Private          Promise = "Private"
)

// A Violation is evidence that a promise was broken.
type Violation struct {
	Promise  Promise
	Evidence string
}

func (v Violation) String() string {
	return fmt.Sprintf("broken promise %q: %s", v.Promise, v.Evidence)
}

// Check returns every violation in a history whose ops are in the order that they ended.
func Check(h History) []Violation {
	c := newChecker(h.Ops)
	for _, op := range h.Ops {
		switch op.Kind {
		case Inspect:
			c.checkDropped(op)
		case Revoke:
			if op.Status == http.StatusNotFound {
				c.report(Durable, op, "a token is lost")
			}
		default:
			c.checkRefusal(op)
			c.checkAcceptance(op)
		}
	}
	c.checkCalls(h)
	for place, text := range h.Outputs {
		for _, secret := range h.Secrets {
			if strings.Contains(text, secret) {
				c.violations = append(c.violations, Violation{Private, place + " holds the secret " + secret})
			}
		}
	}
	return c.violations
}

const never = time.Duration(math.MaxInt64)

// A removal is the end of a token or session. Between the first request for it
// and the first acknowledgement, either answer is right.
type removal struct{ asked, acknowledged time.Duration }

type removals map[string]removal

func (r removals) of(id string) removal {
	if found, ok := r[id]; ok {
		return found
	}
	return removal{never, never}
}

func (r removals) add(id string, op Op) {
	found := r.of(id)
	found.asked = min(found.asked, op.Start)
	if op.Accepted() {
		found.acknowledged = min(found.acknowledged, op.End)
	}
	r[id] = found
}

type checker struct {
	revoked, deleted removals
	// These are by session.
	opened       map[string]Op
	lastAccepted map[string]Op

	violations []Violation
}

func newChecker(ops []Op) *checker {
	c := &checker{revoked: removals{}, deleted: removals{}, opened: map[string]Op{}, lastAccepted: map[string]Op{}}
	for _, op := range ops {
		switch {
		case op.Kind == Revoke:
			c.revoked.add(op.Token, op)
		case op.Kind == Delete && !c.isIntrusion(op):
			c.deleted.add(op.Session, op)
		case op.Kind == Open && op.Accepted():
			c.opened[op.Session] = op
		}
		if op.Accepted() && op.Start >= c.lastAccepted[op.Session].Start {
			c.lastAccepted[op.Session] = op
		}
	}
	return c
}

func (c *checker) report(promise Promise, op Op, format string, args ...any) {
	c.violations = append(c.violations, Violation{promise, fmt.Sprintf(format, args...) + ": " + op.String()})
}

// mayEndAt returns when a session's deletion, or its token's revocation, was first asked for.
func (c *checker) mayEndAt(session string) time.Duration {
	return min(c.deleted.of(session).asked, c.revoked.of(c.opened[session].Token).asked)
}

func (c *checker) isIntrusion(op Op) bool {
	return op.Kind != Open && op.User != c.opened[op.Session].User
}

// checkRefusal finds what was refused and should not have been.
func (c *checker) checkRefusal(op Op) {
	entitled := !c.isIntrusion(op) && op.End < c.mayEndAt(op.Session)
	switch {
	case op.Accepted():
		if op.Settled && entitled && op.Kind == Call && !op.Succeeded() {
			c.report(AnyEdge, op, "an edge of a recovered cluster does not get a call its result")
		}
	case op.Status == 0 || op.Status == http.StatusServiceUnavailable:
		if op.Settled && entitled {
			c.report(AnyEdge, op, "an edge of a recovered cluster does not serve a session")
		}
	case op.Status == http.StatusUnauthorized:
		if op.End < c.revoked.of(op.Token).asked {
			c.report(HonestStatus, op, "a good token was refused")
		}
	case op.Status == http.StatusNotFound && op.Kind != Open:
		if !entitled {
			return
		}
		if later := c.lastAccepted[op.Session]; later.Start > op.End {
			c.report(HonestStatus, op, "a session was said to be gone, and %s served it at %v", later.Edge, later.Start)
		} else {
			c.report(Durable, op, "a session is lost")
		}
	case op.Status == http.StatusBadRequest && op.Kind == Resume:
		if entitled {
			c.report(Durable, op, "an event whose id was sent is lost")
		}
	default:
		c.report(HonestStatus, op, "no fault explains the status")
	}
}

// checkAcceptance finds what was accepted and should not have been.
func (c *checker) checkAcceptance(op Op) {
	revoked, deleted := c.revoked.of(op.Token).acknowledged, c.deleted.of(op.Session).acknowledged
	// The token is checked before the session, so a 404 has accepted it too.
	if op.Start > revoked && (op.Accepted() || op.Status == http.StatusNotFound) {
		c.report(RevokedMeansGone, op, "a token was accepted after its revoke returned at %v", revoked)
	}
	if op.Start > deleted && op.Accepted() && !isHeldOpen(op) {
		c.report(RevokedMeansGone, op, "a session was accepted after its DELETE returned at %v", deleted)
	}
	if op.Accepted() && c.isIntrusion(op) && !isHeldOpen(op) {
		c.report(Private, op, "another user's session was accepted")
	}
	for _, event := range op.Events {
		if event.Made > revoked {
			c.report(RevokedMeansGone, op, "step %d was made and delivered after the revoke returned at %v", event.Step, revoked)
			break
		}
	}
}

// isHeldOpen allows for an edge that cannot reach a session's shard: it holds a
// resumed stream open, with nothing on it, until it learns whose the session is.
func isHeldOpen(op Op) bool { return op.Kind == Resume && len(op.Events) == 0 }

func (c *checker) checkDropped(op Op) {
	if op.Status != http.StatusNotFound && op.Start > c.revoked.of(op.Token).acknowledged {
		c.report(RevokedMeansGone, op, "a revoked token's session was not dropped")
	}
}
