// Package sandbox is the SANDBOX runtime: it runs a program in gVisor, with a network and
// a control group of its own, and saves and restores its memory.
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
	// Private are directories of the worker that no sandbox may be shown.
	Private []string
	// Spares is how many are kept at most, each in a folder under WarmDir.
	Spares  uint32
	WarmDir string
	Logger  *zap.Logger
}

// Spec says what to start.
type Spec struct {
	// Folder is for the sandbox's own files, and Record is for its process, as in process.Spec.
	Folder, Record string
	// Root is a directory. Empty means the worker's system directories.
	Root string
	// RootIsImage says that it is the same on every worker.
	RootIsImage bool
	Mounts      []Mount
	// DataDir is the mounted directory that the disk limit holds for, if any.
	DataDir string
	// DataIsCopy says that a failed start may lose the directories in Folder, as one in a spare can.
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
	// Published has, for addresses of the worker, the port of the sandbox that each leads to.
	Published map[string]uint16
	// Memory is a checkpoint to go on from, or empty.
	Memory string
	// Warm, if set, is what TakeWarm gave for this spec.
	Warm *Warm
	// SelfAPI, if set, answers the sandbox at SelfURL.
	SelfAPI http.Handler
	// OnOutbound, if set, is called for each connection and DNS query, and none of them is let out.
	OnOutbound func()
}

// Mount shows a file or directory of the worker at a path in the sandbox.
type Mount struct {
	Host, Path string
	Writable   bool
	// Own is set for what the sandbox may find changed after a restore.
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

// Finding is one thing that sandboxes need of a machine.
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
