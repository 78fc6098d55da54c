package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Any writes, rotations and reopenings must read back as plain slicing of the text would.
func TestReadsMatchAModel(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		if err != nil {
			t.Fatal(err)
		}
		fileBytes := rapid.Int64Range(1, 120).Draw(t, "file bytes")
		set, all := Open(dir, fileBytes, zap.NewNop()), ""
		for _, text := range rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("ab\n\r\x00")), 0, 30, -1), 0, 10).Draw(t, "writes") {
			if rapid.Bool().Draw(t, "reopen") {
				set = Open(dir, fileBytes, zap.NewNop())
			}
			set.Append(&set.Stdout, []byte(text))
			all += text
		}
		set.Close()
		request := drawRequest(t)
		reader, err := set.Stdout.Select(request)
		if err != nil {
			t.Fatal(err)
		}
		var got bytes.Buffer
		if err := reader.CopyTo(t.Context(), &got); err != nil || got.String() != selected(all, int(reader.Dropped), request) {
			t.Fatalf("got %q, %v; want %q", got.String(), err, selected(all, int(reader.Dropped), request))
		}
		if kept := int64(len(all)) - reader.Dropped; kept > keptSegments*fileBytes || reader.Dropped > 0 && int64(len(all)) <= fileBytes {
			t.Fatalf("%d of %d bytes are kept", kept, len(all))
		}
	})
}

func drawRequest(t *rapid.T) *v1.LogsRequest {
	request := &v1.LogsRequest{LineNumbers: rapid.Bool().Draw(t, "numbers")}
	number := rapid.Int64Range(1, 12).Draw(t, "number")
	switch rapid.IntRange(0, 3).Draw(t, "start") {
	case 0:
		request.Tail = &number
	case 1:
		request.Skip = number
	case 2:
		request.Offset = 5 * number
	}
	if request.Follow = rapid.Bool().Draw(t, "follow"); !request.GetFollow() && rapid.Bool().Draw(t, "limited") {
		request.Limit = new(rapid.Int64Range(1, 5).Draw(t, "limit"))
	}
	return request
}

func selected(all string, dropped int, request *v1.LogsRequest) string {
	from := min(len(all), max(dropped, int(request.GetOffset())))
	number := strings.Count(all[:from], "\n")
	var lines []string
	for line := range strings.Lines(all[from:]) {
		if number++; request.GetLineNumbers() {
			line = fmt.Sprint(number, " ", line)
		}
		if int64(number) > request.GetSkip() {
			lines = append(lines, line)
		}
	}
	if request.Tail != nil {
		lines = lines[max(0, len(lines)-int(request.GetTail())):]
	}
	if request.Limit != nil {
		lines = lines[:min(len(lines), int(request.GetLimit()))]
	}
	return strings.Join(lines, "")
}

func TestRotationWaitsForAReaderUpToABound(t *testing.T) {
	for segments, want := range map[int]error{maxSegments: nil, maxSegments + 1: ErrOvertaken} {
		dir := t.TempDir()
		set := Open(dir, 100, zap.NewNop())
		reader, err := set.Stdout.Select(&v1.LogsRequest{Follow: true})
		if err != nil {
			t.Fatal(err)
		}
		set.Append(&set.Stdout, make([]byte, 100*segments))
		set.Close()
		var got bytes.Buffer
		if err := reader.CopyTo(t.Context(), &got); !errors.Is(err, want) || err == nil && got.Len() != 100*segments {
			t.Errorf("of %d segments: %d bytes, %v", segments, got.Len(), err)
		}
		reader.Close()
		if files, _ := filepath.Glob(dir + "/stdout.*.log"); len(files) != keptSegments {
			t.Errorf("these stay: %v", files)
		}
	}
}

func TestALineHasTheTimeOfItsFirstByte(t *testing.T) {
	set := Open(t.TempDir(), 1000, zap.NewNop())
	var bounds []time.Time
	for _, text := range []string{"one", " more\ntwo\n", "three\n"} {
		for last := time.Now(); time.Since(last) <= 2*stampInterval; { //nolint:revive // until the clock has moved on
		}
		bounds = append(bounds, time.Now().Truncate(time.Millisecond))
		set.Append(&set.Stderr, []byte(text))
	}
	bounds = append(bounds, time.Now().Add(time.Millisecond))
	reader, err := set.Stderr.Select(&v1.LogsRequest{Timestamps: true})
	var got bytes.Buffer
	if err != nil || reader.CopyTo(t.Context(), &got) != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"one more\n", "two\n", "three\n"} {
		line, _ := got.ReadString('\n')
		stamp, text, _ := strings.Cut(line, " ")
		if at, err := time.Parse(time.RFC3339, stamp); err != nil || text != want || at.Before(bounds[i]) || !at.Before(bounds[i+1]) {
			t.Errorf("%q is not %q from %v to %v", line, want, bounds[i], bounds[i+1])
		}
	}
}

func TestDrainTakesAllAndDoesNotWaitForAWriterThatStays(t *testing.T) {
	set := Open(t.TempDir(), 1<<20, zap.NewNop())
	file, err := set.Capture(&set.Stdout)
	if err != nil {
		t.Fatal(err)
	}
	_, err = io.WriteString(file, strings.Repeat("x", 200_000))
	set.Drain()
	if err := errors.Join(err, file.Close()); err != nil || set.Stdout.Size() != 200_000 {
		t.Errorf("%d bytes, %v", set.Stdout.Size(), err)
	}
}
