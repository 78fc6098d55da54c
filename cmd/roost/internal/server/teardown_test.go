package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAStalledShutdownIsLeft(t *testing.T) {
	const asked, limit = time.Hour, time.Minute
	for name, c := range map[string]struct {
		serves, waited time.Duration
		want           string
	}{
		"a failed start":     {time.Second, time.Second, "its own error"},
		"a slow shutdown":    {asked + limit - time.Second, asked + limit - time.Second, "its own error"},
		"a stalled shutdown": {10 * asked, asked + limit, "the shutdown has not ended after 1m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				serving, cancel := context.WithTimeout(t.Context(), asked)
				defer cancel()
				began := time.Now()
				err := unlessStalled(serving, limit, func() error {
					select {
					case <-time.After(c.serves):
					case <-t.Context().Done():
					}
					return errors.New("its own error")
				})
				if waited := time.Since(began); waited != c.waited || !strings.Contains(fmt.Sprint(err), c.want) {
					t.Errorf("got %v after %s, want %q after %s", err, waited, c.want, c.waited)
				}
			})
		})
	}
}
