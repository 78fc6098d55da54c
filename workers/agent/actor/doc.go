// Package actor is the state machine of an actor. It runs on a worker.
//
// The server logs each transition before it happens, under a new attempt number. The actor as it was logged then is an
// assignment. A Manager (manager.go) gives each actor a runner (runner.go): one goroutine that carries out the newest
// assignment, abandons it as soon as there is a newer one, and reports the outcome with its attempt (report.go).
//
//	Assignment           What the runner does                                   Report      File
//	RESUMING             thaws or starts the program, and then supervises it    started     resume.go
//	PAUSING              drains requests, and freezes or stops the program      paused      pause.go
//	SUSPENDING           drains requests, ends the program, uploads a snapshot  stopped     suspend.go
//	REVERTING, DELETING  kills the program, and removes its files               released    runner.go
//	not on this worker   removes its files, unless they hold unsaved work       none        runner.go
//	stranded here        sets aside work that the actor has gone on without     salvaged    salvage.go
//	found at startup     adopts or ends the program of an earlier agent         taken over  takeover.go
//
// Any failure is reported as "crashed". A running or paused actor also reports "idle", which asks for a pause or a suspend.
//
// Three lifetimes nest. A runner lasts while the actor is on the worker. A program (program.go) lasts from a launch to a
// stop (stop.go), through pauses. An activation (activation.go) is the time within one attempt in which the program takes requests.
//
// The other files, by topic:
//
//   - Starting: start.go picks the state to start from, and launch.go runs the program over it. The special cases are
//     recovery.go (after a crash), upgrade.go (a new program over saved memory) and prestart.go (started ahead of time).
//   - Saving: snapshot.go writes, uploads and restores state, and livesnapshot.go saves a program that keeps running.
//   - Serving: ingress.go, requests.go and transport.go bring requests to the program, and selfapi.go takes its own.
//     freeze.go stops it while the worker has no lease.
//   - Files on the worker: folder.go, datainfo.go, env.go, code.go, logs.go, volumes.go, retained.go and diskspace.go.
package actor
