package lease

// The keys of single values. Tokens and sessions are keyed by id and handle.
const (
	// ModeKey is auth's session switch.
	ModeKey = "mode"
	// DescriptionKey is a dispatcher's description of itself.
	DescriptionKey = "description"
)
