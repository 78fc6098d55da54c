//go:build linux

package sandbox

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
)

// A restore opens the files of writable mounts again, by name. This file finds the cases in
// which the program would then no longer have the file that it had.

// deletedSuffix ends the path of an open file whose name has been removed, in Linux and in gVisor.
const deletedSuffix = " (deleted)"

// writableFile is a regular file of a writable mount that gVisor has open.
type writableFile struct {
	// name is the sandbox's path, and link leads to the file.
	name, link string
	// removed is set if that name is gone, and linked if the file has any name left.
	removed, linked bool
}

func (s *Sandbox) openWritableFiles() (files []writableFile) {
	for _, link := range s.openFiles() {
		target, _ := os.Readlink(link) // it fails if the file has just been closed
		name, inside := sandboxPath(link)
		var stat syscall.Stat_t
		if inside && s.layout.writable(name) && syscall.Stat(link, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG {
			removed := strings.HasSuffix(target, deletedSuffix)
			files = append(files, writableFile{name: name, link: link, removed: removed, linked: stat.Nlink > 0})
		}
	}
	return files
}

// checkUnlinkedFiles refuses a checkpoint in which a file is open under a name that has been removed,
// while it has another. gVisor would restore it as a private copy, and the other name would miss all later writes.
func (s *Sandbox) checkUnlinkedFiles(ctx context.Context) error {
	files := s.openWritableFiles()
	if !slices.ContainsFunc(files, func(file writableFile) bool { return file.linked }) {
		return nil
	}
	// The host alone cannot tell, since gVisor keeps one descriptor for all names of a file.
	removed, err := s.removedNames(ctx)
	if err != nil {
		return fmt.Errorf("its open files cannot be listed: %w", err)
	}
	for _, name := range removed {
		isGone := func(file writableFile) bool { return file.name == name && file.removed && !file.linked }
		livesOn := func(file writableFile) bool { return file.name == name && file.removed && file.linked }
		if !slices.ContainsFunc(files, isGone) || slices.ContainsFunc(files, livesOn) {
			return fmt.Errorf("the program has %.200q open, which was removed but has another hard link, "+
				"and gVisor cannot restore such a file; it can be saved once the program has closed that", name)
		}
	}
	return nil
}

// processDump is a part of what `runsc trace procfs` prints for each process.
type processDump struct {
	Files []struct {
		Path string `json:"path"`
		Mode uint16 `json:"mode"`
	} `json:"fdlist"`
	Maps []struct {
		Path string `json:"pathname"`
	} `json:"maps"`
}

func (d processDump) regularFiles() (paths []string) {
	for _, file := range d.Files {
		if file.Mode&syscall.S_IFMT == syscall.S_IFREG {
			paths = append(paths, file.Path)
		}
	}
	for _, mapping := range d.Maps {
		paths = append(paths, mapping.Path)
	}
	return paths
}

// removedNames lists the removed paths under which the sandbox's processes still have files of writable mounts open or
// mapped.
func (s *Sandbox) removedNames(ctx context.Context) ([]string, error) {
	cmd := s.runtime.command(ctx, s.flags("trace", "procfs", s.record.ID)...)
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	names, text := map[string]bool{}, bufio.NewReader(out)
	_, err = text.ReadString('\n') // a heading comes before the JSON
	for dumps := json.NewDecoder(text); err == nil && dumps.More(); {
		var dump processDump
		err = dumps.Decode(&dump)
		for _, path := range dump.regularFiles() {
			if name, removed := strings.CutSuffix(path, deletedSuffix); removed && s.layout.writable(name) {
				names[name] = true
			}
		}
	}
	_ = out.Close() // so that runsc cannot be stuck in a write
	return slices.Sorted(maps.Keys(names)), errors.Join(err, cmd.Wait())
}

// MovedDatabase names an SQLite database whose inode number the restore has changed while the program
// had it open, or is empty. SQLite would refuse the program's writes to it, or lose them.
func (s *Sandbox) MovedDatabase() string {
	if s.needs.VirtualInodes {
		return ""
	}
	for _, file := range s.openWritableFiles() {
		if file.linked && isSQLite(file.link) {
			return file.name
		}
	}
	return ""
}

func isSQLite(path string) bool {
	const magic = "SQLite format 3\x00"
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // it was only read
	head := make([]byte, len(magic))
	_, err = io.ReadFull(file, head)
	return err == nil && string(head) == magic
}
