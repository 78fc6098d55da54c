//go:build !linux

package main

import (
	"context"
	"fmt"
)

func (options) benchSandboxes(context.Context) error {
	fmt.Println("\nSandboxes are skipped: gVisor runs only on Linux")
	return nil
}

func (o options) benchSandboxExec(ctx context.Context) error { return o.benchSandboxes(ctx) }
