package archive_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/snapshots/archive"
)

func describe(t *testing.T, dir string) (lines []string) {
	t.Helper()
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		line := fmt.Sprintf("%q %v", strings.TrimPrefix(path, dir), info.Mode())
		if target, err := os.Readlink(path); err == nil {
			line += " -> " + target
		} else if stat, _ := info.Sys().(*syscall.Stat_t); info.Mode().IsRegular() {
			content, _ := os.ReadFile(path) // one has no permissions
			line += fmt.Sprintf(" %q %d %d links=%d", content, info.Size(), info.ModTime().UnixNano(), stat.Nlink)
		}
		lines = append(lines, line)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestRoundTrip(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	t.Cleanup(func() { _, _ = disk.RemoveAll(from), disk.RemoveAll(to) })
	at := func(name string) string { return filepath.Join(from, name) }
	err := errors.Join(
		os.MkdirAll(at("empty/deeper"), 0o750), os.Mkdir(at("read-only"), 0o700),
		os.WriteFile(at("read-only/file"), []byte("kept"), 0o444), os.Chmod(at("read-only"), 0o555),
		os.WriteFile(at("script"), []byte("#!/bin/sh"), 0o755), os.Chmod(at("script"), 0o755|fs.ModeSetgid),
		os.WriteFile(at("sealed"), []byte("secret"), 0), os.WriteFile(at("-odd \n\\name\xff é"), nil, 0o600),
		os.WriteFile(at(strings.Repeat("long", 60)), bytes.Repeat([]byte("x"), 1000), 0o640),
		os.Chtimes(at("script"), time.Time{}, time.Unix(1, 234)), os.Link(at("script"), at("hard")),
		os.Symlink("/etc/hostname", at("absolute")), os.Symlink("../nowhere", at("dangling")), os.Symlink("empty", at("to-dir")),
	)
	if err != nil {
		t.Fatal(err)
	}
	want := describe(t, from)
	var stream bytes.Buffer
	// A pipe would block a reader for good.
	if err := errors.Join(syscall.Mkfifo(at("pipe"), 0o600), archive.Write(t.Context(), &stream, from), archive.Extract(t.Context(), &stream, to)); err != nil {
		t.Fatal(err)
	}
	if got := describe(t, to); !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestEveryEntryKeepsItsTime(t *testing.T) {
	for _, when := range []time.Time{time.Unix(10_000_000_000, 5), time.Unix(-1_000_000_000, 250), time.Unix(-1, 999), time.Unix(0, 0)} {
		from, to := t.TempDir(), t.TempDir()
		outside := filepath.Join(t.TempDir(), "outside")
		must(t, errors.Join(os.WriteFile(outside, nil, 0o600), os.Mkdir(from+"/dir", 0o700), os.WriteFile(from+"/dir/file", nil, 0o600),
			os.Symlink(outside, from+"/dir/link"), os.Symlink("nowhere", from+"/dangling")))
		names := []string{".", "dir", "dir/file", "dir/link", "dangling"}
		stamp, err := unix.TimeToTimespec(when)
		must(t, err)
		for _, name := range names {
			must(t, unix.UtimesNanoAt(unix.AT_FDCWD, filepath.Join(from, name), []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW))
		}
		outsideBefore := modTime(t, outside)
		var stream bytes.Buffer
		must(t, errors.Join(archive.Write(t.Context(), &stream, from), archive.Extract(t.Context(), &stream, to)))
		for _, name := range names {
			if got, want := modTime(t, filepath.Join(to, name)), modTime(t, filepath.Join(from, name)); !got.Equal(want) {
				t.Errorf("%s has the time %v, want %v", name, got, want)
			}
		}
		if !modTime(t, outside).Equal(outsideBefore) {
			t.Error("a time was set through a link")
		}
	}
}

func modTime(t *testing.T, path string) time.Time {
	t.Helper()
	info, err := os.Lstat(path)
	must(t, err)
	return info.ModTime()
}

func TestASparseFileStaysSparse(t *testing.T) {
	const size = 8 << 20
	from, to := t.TempDir(), t.TempDir()
	var stream bytes.Buffer
	err := errors.Join(os.WriteFile(from+"/f", []byte("head"), 0o600), os.Truncate(from+"/f", size),
		archive.Write(t.Context(), &stream, from), archive.Extract(t.Context(), &stream, to))
	var stat syscall.Stat_t
	content, unread := os.ReadFile(to + "/f")
	if err := errors.Join(err, unread, syscall.Stat(to+"/f", &stat)); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(content, append([]byte("head"), make([]byte, size-4)...)) || stat.Blocks*512 > size/8 {
		t.Errorf("%d bytes take %d blocks", len(content), stat.Blocks)
	}
}

func TestExtractStaysInside(t *testing.T) {
	outer := t.TempDir()
	victim := filepath.Join(outer, "victim")
	if err := os.WriteFile(victim, []byte("untouched"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, headers := range map[string][]tar.Header{
		"parent":       {{Name: "../new", Typeflag: tar.TypeReg}},
		"absolute":     {{Name: filepath.Join(outer, "new"), Typeflag: tar.TypeReg}},
		"through link": {{Name: "l", Linkname: outer, Typeflag: tar.TypeSymlink}, {Name: "l/new", Typeflag: tar.TypeReg}},
		"onto link":    {{Name: "l", Linkname: victim, Typeflag: tar.TypeSymlink}, {Name: "l", Typeflag: tar.TypeReg}},
		"hard link":    {{Name: "l", Linkname: "../victim", Typeflag: tar.TypeLink}},
	} {
		var stream bytes.Buffer
		writer, inner := tar.NewWriter(&stream), filepath.Join(outer, name)
		for _, header := range headers {
			if err := writer.WriteHeader(&header); err != nil {
				t.Fatal(err)
			}
		}
		if err := errors.Join(writer.Close(), os.Mkdir(inner, 0o700)); err != nil {
			t.Fatal(err)
		}
		if archive.Extract(t.Context(), &stream, inner) == nil {
			t.Errorf("%s was extracted", name)
		}
		content, _ := os.ReadFile(victim)
		if _, err := os.Lstat(filepath.Join(outer, "new")); err == nil || string(content) != "untouched" {
			t.Fatalf("%s wrote outside", name)
		}
	}
}
