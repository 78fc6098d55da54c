package host

import (
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"
)

const (
	maxOutputBytes = 8 << 20
	tailBytes      = 1024
	trimInterval   = 2 * time.Second
)

// outputLog is the file that gets what a program prints.
type outputLog string

// openOutput starts an empty log, and keeps that of a crashed run beside it.
func openOutput(path string) (outputLog, *os.File, error) {
	log := outputLog(path)
	if err := os.Rename(path, log.previous()); err != nil && !errors.Is(err, os.ErrNotExist) {
		return log, nil, err
	}
	// With O_APPEND the program goes on at the new end after a trim.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return log, file, err
}

func (o outputLog) previous() string { return string(o) + ".1" }

func (o outputLog) last(count int64) ([]byte, error) {
	file, err := os.Open(string(o))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-count), count))
}

// tail is a clause for a failure's message, or empty if the program printed nothing.
func (o outputLog) tail() string {
	last, _ := o.last(tailBytes) // the failure matters more
	if text := strings.TrimSpace(string(last)); text != "" {
		return "; its output ends: " + text
	}
	return ""
}

func (o outputLog) keepTrimmed(until <-chan struct{}, logger *zap.Logger) {
	for tick := time.Tick(trimInterval); ; {
		select {
		case <-until:
			return
		case <-tick:
			o.trim(logger)
		}
	}
}

// trim moves the end of an overlong log to the previous one.
func (o outputLog) trim(logger *zap.Logger) {
	if info, err := os.Stat(string(o)); err != nil || info.Size() <= maxOutputBytes {
		return
	}
	last, err := o.last(maxOutputBytes)
	if err := errors.Join(err, os.Truncate(string(o), 0), os.WriteFile(o.previous(), last, 0o600)); err != nil {
		logger.Warn("the program's output could not be trimmed", zap.Error(err))
	}
}
