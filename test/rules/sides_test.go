package rules_test

import (
	"slices"
	"testing"
)

// Package workers itself wires the two sides together, and they meet in workers/protocol.
func TestAServersPackagesAndAWorkersStayApart(t *testing.T) {
	server := []string{"./workers/fleet", "./workers/gateway", "./workers/router"}
	worker := []string{"./workers/agent", "./workers/link", "./workers/runtime"}
	for _, p := range packages(t) {
		var banned []string
		switch {
		case under(p.path, server...):
			banned = worker
		case under(p.path, worker...):
			banned = server
		case under(p.path, "./workers/protocol"):
			banned = slices.Concat(server, worker)
		}
		for _, dep := range p.deps {
			// The gateway reads stored logs with the code that wrote them.
			if under(dep, banned...) && (p.path != "./workers/gateway" || dep != "./workers/runtime/logs") {
				t.Errorf("%s imports %s, which belongs to the other side", p.path, dep)
			}
		}
	}
}
