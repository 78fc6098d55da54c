package subjects

const (
	// Retry runs an operation again that failed or was cancelled.
	Retry Verb = "retry"
	// Erase is the server's own: it deletes one object of a tenant that is being emptied.
	Erase Verb = "erase"
)
