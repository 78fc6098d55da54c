// Package waits has the waits that every layer of Roost needs. It is no part of the API.
package waits

import (
	"context"
	"time"
)

// Sleep returns after the delay, or with ctx's error as soon as that ends.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(delay):
		return nil
	}
}

// IsClosed does not block. It is for a channel on which nothing is ever sent.
func IsClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
