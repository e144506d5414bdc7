package streamable

import (
	"bytes"
	"slices"

	"github.com/holdfast-mcp/holdfast/edge/internal/refusal"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
)

// readBatch parses the body, and leaves only the requests in it.
func (x *exchange) readBatch() (err error) {
	if jsonrpc.BatchExceeds(x.body, x.MaxBatch) {
		return refuseBatch("the batch holds more than the limit of %d messages (--max-batch)", x.MaxBatch)
	}
	if x.batch, err = jsonrpc.ParseBatch(x.body); err != nil {
		return refusal.InvalidMessage.Wrap(err)
	}
	var requests []jsonrpc.Message
	for _, message := range x.batch {
		if message.Method == protocol.MethodInitialize {
			return refuseBatch("initialize cannot be part of a batch: send it alone")
		}
		if message.Kind == jsonrpc.Request {
			requests, x.owed = append(requests, message), append(x.owed, message.ID())
		}
	}
	x.body = jsonrpc.EncodeBatch(requests)
	return nil
}

func (x *exchange) checkBatchVersion() error {
	if version := x.version(); x.batch != nil && version > protocol.V20250326 {
		return refuseBatch("protocol version %.40s has no batches: send one message in each POST", version)
	}
	return nil
}

func refuseBatch(format string, args ...any) error {
	return refusal.BatchRefused.Wrap(jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, format, args...))
}

// messages returns all that the POST carries.
func (x *exchange) messages() []jsonrpc.Message {
	if x.batch != nil {
		return x.batch
	}
	return []jsonrpc.Message{x.message}
}

// unpack splits what a dispatcher sent into messages, and settles the requests
// that they answer. Only a batch needs them read: a lone response ends its call.
func (x *exchange) unpack(data []byte) [][]byte {
	if len(data) == 0 {
		return nil
	}
	if x.batch == nil {
		return [][]byte{data}
	}
	batch, _ := jsonrpc.ParseAll(data) // what cannot be read settles nothing
	messages := make([][]byte, len(batch))
	for i, message := range batch {
		if messages[i] = message.Encode(); message.Kind == jsonrpc.Response {
			x.owed.settle(message.ID())
		}
	}
	return messages
}

// debts are the ids of a POST's requests that have had no answer. An id that was
// sent twice is owed twice.
type debts []jsonrpc.Value

func (d *debts) settle(id jsonrpc.Value) {
	if i := slices.IndexFunc(*d, func(owed jsonrpc.Value) bool { return bytes.Equal(owed, id) }); i >= 0 {
		*d = slices.Delete(*d, i, i+1)
	}
}

// fail returns a response that reports err for each debt.
func (d *debts) fail(err *jsonrpc.Error) [][]byte {
	responses := make([][]byte, len(*d))
	for i, id := range *d {
		responses[i] = jsonrpc.NewError(id, err).Encode()
	}
	return responses
}
