package subjects

// The verbs of tokens.
const (
	// Revoke deletes a token.
	Revoke Verb = "revoke"
	// Invite makes a ticket for the console, and Redeem a session of it.
	Invite Verb = "invite"
	Redeem Verb = "redeem"
)
