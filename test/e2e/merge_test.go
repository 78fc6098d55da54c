package e2e_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// succeedTogether runs CLI commands at the same time.
func (s *server) succeedTogether(lines ...string) {
	s.t.Helper()
	outcomes := make([]outcome, len(lines))
	var running sync.WaitGroup
	for i, line := range lines {
		running.Go(func() { outcomes[i] = s.piped("", line) })
	}
	running.Wait()
	for i, got := range outcomes {
		if got.code != 0 {
			s.t.Fatalf("%s: %+v", lines[i], got)
		}
	}
}

func TestParallelActorUpdatesAllTakeEffect(t *testing.T) {
	s := serve(t)
	s.actor("a1", "", "true")
	s.succeeds("actor update a1 -l old=v --annotation old=v -e OLD=v")
	lines := []string{"actor update a1 --remove-label old --remove-annotation old --remove-env OLD"}
	for i := range 8 {
		lines = append(lines, fmt.Sprintf("actor update a1 -l k%d=v --annotation n%d=x,y -e V%d=v", i, i, i))
	}
	s.succeedTogether(lines...)
	actor := s.get("/v1/tenants/default/actors/a1")
	for i := range 8 {
		equal(t, actor.at(fmt.Sprint("metadata.labels.k", i)), "v")
		equal(t, actor.at(fmt.Sprint("metadata.annotations.n", i)), "x,y")
		contains(t, actor.at("spec.env"), fmt.Sprintf(`"V%d"`, i))
	}
	equal(t, strings.Contains(strings.ToLower(string(actor)), `"old"`), false)
}

func TestAMergeIsHeldToTheLimits(t *testing.T) {
	s := serve(t)
	s.actor("a1", "", "true")
	full := "actor update a1 --annotation a=" + strings.Repeat("x", 100<<10) + " --annotation b=" + strings.Repeat("x", 100<<10)
	for i := range 64 {
		full += fmt.Sprintf(" -l k%d=v -e V%d=v", i, i)
	}
	s.succeeds(full)
	contains(t, s.cli("actor", "update", "a1", "-l", "more=v").err, "has 65 pairs; the limit is 64")
	contains(t, s.cli("actor", "update", "a1", "-e", "MORE=v").err, "has 65 items; the limit is 64")
	contains(t, s.cli("actor", "update", "a1", "--annotation", "c="+strings.Repeat("x", 100<<10)).err, "the limit is 262144")
	s.succeeds("actor update a1 -l more=v --remove-label k0 -e V1=changed")
}

func TestParallelApplicationUpdatesAllTakeEffect(t *testing.T) {
	s := serve(t)
	s.succeeds("application create app --match a=b")
	s.succeedTogether("app update app --core web", "app update app --parent top", "app update app -c actor/a", "app update app --match c=d", "app update app --match-kind pool")
	equal(t, s.get("/v1/tenants/default/applications/app").at("spec"),
		`{"core":"web","components":[{"kind":"actor","name":"a"}],"selector":{"matchLabels":{"c":"d"},"kinds":["pool"]},"parent":"top"}`)
}

// A request that was built from a read would differ the second time, and be refused under its id.
func TestARerunUnderOneCommandIDIsTheSameCommand(t *testing.T) {
	s := serve(t)
	s.actor("a1", "", program("roost-counter"))
	sleep := func() {
		equal(t, s.route("a1", "/").status, 200)
		s.reach("suspend", "a1")
	}
	sleep()
	first := s.status("a1").at("latestSnapshot")
	s.succeeds("application create app")
	s.succeeds("tenant create acme --shared --units ssd=1")
	reruns := []string{
		"actor update a1 -l a=1 -e A=1 --command-id 1", "app update app --core web --command-id 2",
		"tag create v1 --actor a1 --command-id 3", "tenant update acme --shared --command-id 4",
	}
	s.succeedTogether(reruns...)
	s.succeedTogether("actor update a1 -l b=2 -e B=2", "app update app --parent top", "tenant update acme --units ssd=2")
	sleep()
	s.succeedTogether(reruns...)
	equal(t, s.get("/v1/tenants/default/tags/v1").at("spec.snapshot"), first)
	equal(t, s.get("/v1/tenants/acme").at("spec.sharedResources.storageUnits.0.count"), "2")
}

func TestAPoolIsCreatedWithAllItsItemsOrNotAtAll(t *testing.T) {
	s := serve(t)
	s.succeeds("pool create first --items b")
	contains(t, s.cli("pool", "create", "second", "--items", "a,b").err, `item "default/b" already exists`)
	equal(t, fmt.Sprint(s.get("/v1/pools").each("metadata.name"), s.get("/v1/items").each("metadata.name")), "[first] [b]")
}
