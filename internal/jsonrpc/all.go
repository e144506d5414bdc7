package jsonrpc

// ParseAll reads a batch, or one message as if it were a batch of one.
func ParseAll(data []byte) ([]Message, error) {
	if IsBatch(data) {
		return ParseBatch(data)
	}
	message, err := Parse(data)
	if err != nil {
		return nil, err
	}
	return []Message{message}, nil
}
