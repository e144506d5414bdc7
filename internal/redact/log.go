package redact

import "log/slog"

// Attr is a ReplaceAttr for [slog.HandlerOptions] that applies Tokens to every
// text and error, since any of them may quote a client.
func Attr(_ []string, attr slog.Attr) slog.Attr {
	switch value := attr.Value.Any().(type) {
	case string:
		return slog.String(attr.Key, Tokens(value))
	case error:
		return slog.String(attr.Key, Tokens(value.Error()))
	default:
		return attr
	}
}
