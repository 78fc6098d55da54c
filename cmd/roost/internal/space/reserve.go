package space

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"time"
)

// release shrinks the reserve until so much is free, or nothing is left of it. It returns a new reading.
func (g *Gauge) release(wanted uint64) Reading {
	g.resizing.Lock()
	defer g.resizing.Unlock()
	if free, _, err := measure(g.config.Dir); err == nil && free < wanted {
		_ = os.Truncate(g.config.ReservePath, max(0, g.reserveSize()-int64(wanted-free))) // the new reading shows a failure
	}
	g.mu.Lock()
	g.readAt = time.Time{}
	g.mu.Unlock()
	return g.Read()
}

func (g *Gauge) reserveSize() int64 {
	info, err := os.Stat(g.config.ReservePath)
	if err != nil {
		return 0
	}
	return info.Size()
}

// fillReserve makes the reserve whole, if that leaves the minimum.
func (g *Gauge) fillReserve(r Reading) error {
	g.resizing.Lock()
	defer g.resizing.Unlock()
	missing := int64(g.reserveBytes) - g.reserveSize()
	if missing <= 0 || r.FreeBytes < r.MinimumBytes+uint64(missing) {
		return nil
	}
	file, err := os.OpenFile(g.config.ReservePath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if allocate(file, int64(g.reserveBytes)) != nil {
		// Zeros would take no space on a file system that compresses.
		_, err = io.CopyN(file, rand.Reader, missing)
	}
	return errors.Join(err, file.Close())
}
