// Package faults has the fault suite: a cluster of real servers and workers, each on a machine of its
// own making, under seeded faults, with clients whose histories are judged afterwards. It needs Linux and root.
package faults
