// Package logs keeps what a program prints, and the worker's notes on it, on the worker, in files of bounded size that
// can be read and followed while they grow.
package logs

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
)

// Set is the logs of one run. Only one Set at a time may write to a directory.
type Set struct {
	Stdout, Stderr, System Stream

	logger *zap.Logger
	pipes  []*pipe
	warned sync.Once
	lost   atomic.Int64
}

// Open returns the logs in a directory, which need not exist until they are written to.
func Open(dir string, fileBytes int64, logger *zap.Logger) *Set {
	s := &Set{logger: logger}
	for name, stream := range map[string]*Stream{"stdout": &s.Stdout, "stderr": &s.Stderr, "system": &s.System} {
		stream.dir, stream.name, stream.fileBytes = dir, name, fileBytes
	}
	return s
}

// Stream returns nil for a source that has no output.
func (s *Set) Stream(source v1.LogsRequest_Source) *Stream {
	switch source {
	case v1.LogsRequest_SOURCE_UNSPECIFIED, v1.LogsRequest_STDOUT:
		return &s.Stdout
	case v1.LogsRequest_STDERR:
		return &s.Stderr
	case v1.LogsRequest_SYSTEM:
		return &s.System
	default:
		return nil
	}
}

// Notef adds a line to the system log.
func (s *Set) Notef(format string, args ...any) {
	s.Append(&s.System, []byte(strings.TrimSpace(fmt.Sprintf(format, args...))+"\n"))
}

// Append drops what the disk does not take, since a full disk must not stop the program.
func (s *Set) Append(stream *Stream, text []byte) {
	err := disk.RetryOutOfFiles(func() (err error) {
		text, err = stream.append(text)
		return err
	})
	if err != nil {
		if stream != &s.System {
			s.lost.Add(int64(len(text)))
		}
		s.warned.Do(func() { s.logger.Warn("some of a program's output is lost", zap.Error(err)) })
	}
}

// Lost is how many bytes of output the disk did not take.
func (s *Set) Lost() int64 { return s.lost.Load() }

// Close tells followers that nothing more will come.
func (s *Set) Close() {
	for _, stream := range []*Stream{&s.Stdout, &s.Stderr, &s.System} {
		stream.close()
	}
}
