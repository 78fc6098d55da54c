// Package sandbox is a worker's SANDBOX runtime: it runs a program in gVisor, with a network and a control group of
// its own, and saves and restores its memory.
package sandbox

import (
	"net/http"
	"net/netip"
	"os"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Settings are a worker's, for all of its sandboxes.
type Settings struct {
	// Runsc is a file, or a bare name to find on PATH.
	Runsc string
	// NameServers answer the sandboxes' queries. None means the machine's own.
	NameServers []netip.AddrPort
	// Private are directories of the worker that no sandbox may mount.
	Private []string
	// MaxWarm is the largest number of warm sandboxes to keep. Each has a folder under WarmDir.
	MaxWarm uint32
	WarmDir string
	Logger  *zap.Logger
}

// Spec says what to start.
type Spec struct {
	// Folder is for the sandbox's own files, and Record is for its process, as in process.Spec.
	Folder, Record string
	// Root is a directory. Empty means the worker's system directories.
	Root string
	// RootIsImage says that Root is an unpacked image, and so never changes and is the same on every worker.
	RootIsImage bool
	Mounts      []Mount
	// DataDir is the mounted directory that the disk limit holds for, if any.
	DataDir string
	// DataIsCopy says that the directories in Folder can be made again. Only then is a warm sandbox used, since a
	// failed start in one may lose them.
	DataIsCopy bool

	// Args begins with the program. User is an image's "USER[:GROUP]", or empty for root.
	Args, Env []string
	Dir, User string
	// Files are standard input, output and error.
	Files    [3]*os.File
	Terminal bool
	// TerminalMaster is the other side of that terminal. Runsc holds it open, so that the worker's death does not hang it up.
	TerminalMaster *os.File

	Limits   *v1.Limits
	Outbound *v1.Outbound
	// Published maps addresses on the worker to the ports of the sandbox that they lead to.
	Published map[string]uint16
	// Memory is the directory of a checkpoint to restore, or empty for a fresh start.
	Memory string
	// Warm, if set, is what TakeWarm gave for this spec.
	Warm *Warm
	// SelfAPI, if set, answers the sandbox at SelfURL.
	SelfAPI http.Handler
	// OnOutbound, if set, blocks all outbound traffic, and is called for each connection and DNS query.
	OnOutbound func()
}

// Mount puts a file or directory of the worker at a path in the sandbox.
type Mount struct {
	Host, Path string
	Writable   bool
	// Own is set for a directory that Roost provides. It may differ after a restore, so no checkpoint depends on its
	// files.
	Own bool
}

// Command is a further program to run in a sandbox.
type Command struct {
	// Args begins with the program. Env is the whole environment.
	Args, Env []string
	Dir       string
}

// Stdio is a command's standard input, output and error.
type Stdio struct {
	Files [3]*os.File
	// Terminal says that the files are a terminal, which becomes the command's controlling one.
	Terminal bool
}

// Finding is the result of checking one thing that sandboxes need of a machine.
type Finding struct {
	Need string
	// Found says what is there, unless Err says what is missing.
	Found string
	Err   error
	// Advice says how to get it.
	Advice string
}

// DefaultPath is a sandbox's $PATH, unless its image or its spec has another.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
