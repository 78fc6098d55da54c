package safetar

import "archive/tar"

// Layout is how the paths in a stream relate to one another, and to what the root already holds.
type Layout int

const (
	// Listed fills an empty root. Each directory is listed once, before its entries. No path may be
	// absolute, lead up, lead through a link, or come twice.
	Listed Layout = iota
	// Implied is Listed, except that a directory may be left unlisted, or be listed again.
	Implied
	// Layer applies a layer of an OCI image to the layers that the root holds. An entry replaces what
	// is at its path, and whiteouts delete. Paths and links mean what they would to a program that has
	// the root as its "/", so ".." stops there.
	Layer
)

// Owner is a user and a group, by number.
type Owner struct{ User, Group int }

// Policy is how a stream is extracted. Directories, regular files, symbolic links and hard links are
// made. Other types of entry are skipped, unless Admit refuses them.
type Policy struct {
	Layout Layout

	// Admit, if set, sees each entry before anything is written for it, and can refuse it.
	// In a Layer it does not see whiteouts, but sees each unlisted directory above an entry, once.
	Admit func(*tar.Header) error
	// MaxNames, if positive, bounds the names that are held in memory: all of a Layer's, and otherwise the directories.
	MaxNames int
	// HardLinksToFilesOnly refuses a hard link to a symbolic link, which would lead elsewhere from another directory.
	HardLinksToFilesOnly bool

	// KeepOwners gives entries the owners in the stream, if the process is root.
	KeepOwners bool
	// Owner, if set, gets all that is made.
	Owner *Owner
	// KeepModes keeps modes exactly. Otherwise the set-id and sticky bits are dropped, and a directory's
	// owner has all permissions, so that it can be filled and moved. In a Layer, a process that
	// is not root always keeps the permission to read a directory.
	KeepModes bool
	// KeepTimes keeps modification times.
	KeepTimes bool
	// Sparse leaves holes for runs of zeros, so that a sparse file stays small.
	Sparse bool
}
