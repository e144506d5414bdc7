package dispatch

import (
	"hash/maphash"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/streak"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
)

var infoSeed = maphash.MakeSeed()

// An application is one user's client, whichever session it is in.
type application struct {
	issuer, subject string
	info            uint64
}

// initializes counts how often each application has initialized since it last
// asked for anything else. Only a session's home sees all of its requests.
type initializes struct{ streaks streak.Table[application] }

// observe returns the way to count a job once it is answered, if it is an initialize.
func (i *initializes) observe(j *job) (count func() uint32) {
	named := func(hello handshake.Hello) application {
		return application{j.guest.User.GetIssuer(), j.guest.User.GetSubject(), maphash.Bytes(infoSeed, hello.Info)}
	}
	request := j.calls[0].Request
	if !isInitialize(request) {
		i.streaks.End(named(j.guest.Hello))
		return nil
	}
	// Those that cannot be read count as one application.
	params, _ := request.Params()
	hello, _ := handshake.Parse(params)
	app, began := named(hello), time.Now()
	return func() uint32 {
		length, _ := i.streaks.Add(app, began)
		return uint32(length)
	}
}
