package subjects

// Revoke deletes a token.
const Revoke Verb = "revoke"
