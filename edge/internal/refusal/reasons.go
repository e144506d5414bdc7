package refusal

import "net/http"

// A Layer is the part of Holdfast that refused a request.
type Layer string

// The layers, in the order that a request meets them.
const (
	HTTP     Layer = "http"
	Origin   Layer = "origin"
	Auth     Layer = "auth"
	Throttle Layer = "throttle"
	Protocol Layer = "protocol"
	Session  Layer = "session"
	Dispatch Layer = "dispatch"
)

// A Reason is one kind of refusal. Operators search and alert on its code, so a
// code never changes.
type Reason struct {
	Code   string
	Layer  Layer
	Status int
}

// Every reason for which the edge answers 4xx or 5xx.
var (
	UnknownPath      = Reason{"unknown_path", HTTP, http.StatusNotFound}
	MethodNotAllowed = Reason{"method_not_allowed", HTTP, http.StatusMethodNotAllowed}
	NotAcceptable    = Reason{"not_acceptable", HTTP, http.StatusNotAcceptable}
	WrongContentType = Reason{"wrong_content_type", HTTP, http.StatusUnsupportedMediaType}
	BodyTooLarge     = Reason{"body_too_large", HTTP, http.StatusRequestEntityTooLarge}
	BodyTooSlow      = Reason{"body_too_slow", HTTP, http.StatusRequestTimeout}
	BodyUnreadable   = Reason{"body_unreadable", HTTP, http.StatusBadRequest}
	NotReady         = Reason{"not_ready", HTTP, http.StatusServiceUnavailable}
	Internal         = Reason{"internal", HTTP, http.StatusInternalServerError}

	HostNotAllowed   = Reason{"host_not_allowed", Origin, http.StatusForbidden}
	OriginNotAllowed = Reason{"origin_not_allowed", Origin, http.StatusForbidden}

	TokenMissing    = Reason{"token_missing", Auth, http.StatusUnauthorized}
	TokenUnknown    = Reason{"token_unknown", Auth, http.StatusUnauthorized}
	TokenExpired    = Reason{"token_expired", Auth, http.StatusUnauthorized}
	TokenRevoked    = Reason{"token_revoked", Auth, http.StatusUnauthorized}
	ScopeMissing    = Reason{"insufficient_scope", Auth, http.StatusForbidden}
	WrongAudience   = Reason{"wrong_audience", Auth, http.StatusUnauthorized}
	AuthUnavailable = Reason{"auth_unavailable", Auth, http.StatusServiceUnavailable}

	UserRateLimited    = Reason{"user_rate_limited", Throttle, http.StatusTooManyRequests}
	AddressRateLimited = Reason{"address_rate_limited", Throttle, http.StatusTooManyRequests}
	TooManyCalls       = Reason{"too_many_calls", Throttle, http.StatusTooManyRequests}

	InvalidMessage     = Reason{"invalid_message", Protocol, http.StatusBadRequest}
	NestedTooDeep      = Reason{"nested_too_deep", Protocol, http.StatusBadRequest}
	BatchRefused       = Reason{"batch_refused", Protocol, http.StatusBadRequest}
	VersionMismatch    = Reason{"version_mismatch", Protocol, http.StatusBadRequest}
	VersionUnsupported = Reason{"version_unsupported", Protocol, http.StatusBadRequest}
	HeaderMismatch     = Reason{"header_mismatch", Protocol, http.StatusBadRequest}
	InvalidParams      = Reason{"invalid_params", Protocol, http.StatusBadRequest}
	CapabilityMissing  = Reason{"capability_missing", Protocol, http.StatusBadRequest}
	MethodUnknown      = Reason{"method_unknown", Protocol, http.StatusNotFound}

	SessionRequired    = Reason{"session_required", Session, http.StatusBadRequest}
	NeedsSession       = Reason{"method_needs_session", Session, http.StatusMethodNotAllowed}
	SessionNotFound    = Reason{"session_not_found", Session, http.StatusNotFound}
	SessionsOff        = Reason{"sessions_off", Session, http.StatusNotFound}
	NotResumable       = Reason{"not_resumable", Session, http.StatusBadRequest}
	SessionUnavailable = Reason{"session_unavailable", Session, http.StatusServiceUnavailable}

	ServerUnknown       = Reason{"server_unknown", Dispatch, http.StatusNotFound}
	ToolRateLimited     = Reason{"tool_rate_limited", Dispatch, http.StatusTooManyRequests}
	DispatchUnavailable = Reason{"dispatch_unavailable", Dispatch, http.StatusServiceUnavailable}
	OutcomeUnknown      = Reason{"outcome_unknown", Dispatch, http.StatusBadGateway}

	// Any service may give these, and their layer is then that service's.
	OverLimit = Reason{Code: "over_limit", Status: http.StatusTooManyRequests}
	Rejected  = Reason{Code: "rejected", Status: http.StatusBadRequest}
)
