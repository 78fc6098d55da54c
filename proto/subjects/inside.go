package subjects

// What a worker does in an awake actor, over HTTP only.
const (
	Exec  Verb = "exec"
	Files Verb = "files"
)

const (
	// HeaderLogPartial says why the newest part of an actor's log may be missing.
	HeaderLogPartial = "Roost-Log-Partial"
	// HeaderFileMode has the permissions of a file that is copied out, in octal.
	HeaderFileMode = "Roost-File-Mode"
	// HeaderCopySkipped names, percent-encoded, each of the first things that a copy out leaves behind.
	HeaderCopySkipped = "Roost-Copy-Skipped"
)
