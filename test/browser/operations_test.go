package browser_test

import (
	"regexp"
	"testing"
)

func TestRolloutsShowProgressAndFailures(t *testing.T) {
	s := serve(t)
	s.template("default")
	s.actor("default", "one")
	s.actor("default", "two")
	s.roost("template", "create", "next", "--", program("counter"))
	s.roost("template", "create", "broken", "--", "sh", "-c", `echo "$0" >&2; exit 3`, markup)
	p := s.signIn(s.token)

	s.do("default/actor/upgrade", `{"all":true,"template":"next"}`)
	p.see("[aria-label=Operations]", "Upgrade actors default/next Succeeded 2 / 2")

	s.do("default/actor/upgrade", `{"all":true,"template":"broken","batchSize":1}`)
	p.press("gr")
	p.see("h1", "Operations")
	p.see("tbody tr:first-child", "default/broken Failed")
	p.click("Upgrade actors")
	p.see("[aria-label='Failed actors']", "one", markup)
	p.see(".facts", "Template broken", "0 / 2")
	p.keptAsText()

	// Its first batch lasts as long as the test.
	s.do("default/actor/upgrade", `{"all":true,"template":"counter","batchSize":1,"minReady":"300s"}`)
	p.press("gr")
	p.see("tbody tr:first-child", "default/counter Running 0 / 2")
	p.click("Upgrade actors")
	p.see(".facts", "In this batch one")
}

func TestActorShowsHoldsAndUsage(t *testing.T) {
	s := serve(t)
	s.template("default")
	s.actor("default", "busy")
	p := s.signIn(s.token)
	p.visit("/actors/default/busy")
	p.see(".facts", "Last saved never")

	s.do("default/actor/hold", `{"name":"busy","key":"backup","for":"1800s"}`)
	p.see(".facts", "Holds backup ends in ")
	equal(t, s.count("busy"), "1")
	p.await("a second of use", func() bool { return regexp.MustCompile(`Awake in all [1-9]`).MatchString(p.text(".facts")) })
	s.do("default/actor/release", `{"name":"busy"}`)
	s.do("default/actor/suspend", `{"name":"busy"}`)
	p.await("a snapshot's size", func() bool { return regexp.MustCompile(`Snapshots 1 · [1-9]`).MatchString(p.text(".facts")) })
}
