package browser_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestSignInAndOutAsAdminAndTenant(t *testing.T) {
	s := serve(t)
	s.roost("tenant", "create", "acme")
	for tenant, actor := range map[string]string{"default": "theirs", "acme": "ours"} {
		s.template(tenant)
		s.actor(tenant, actor)
	}
	link := s.roost("ui", "--print")
	p := browse(t, link)
	p.see("#viewer", "admin")
	history, err := chromedp.Run(p.ctx, chromedp.NavigationEntries())
	must(t, err)
	for _, entry := range history.Entries {
		equal(t, strings.Contains(entry.URL, "ticket"), false)
	}
	equal(t, p.eval("document.cookie + JSON.stringify(localStorage).includes(%q)", s.token), "false")
	p.press("ga")
	p.see("tbody", "default/theirs", "acme/ours")
	p.click("All tenants")
	p.awaitCount("dialog[open] input", 1)
	p.press("ac" + kb.Enter)
	p.see("#tenant", "acme")
	p.awaitCount("tbody tr", 1)

	p.click("Sign out")
	p.see(".sign-in", "roost ui")
	p.await("the session to be revoked", func() bool { return !strings.Contains(s.roost("token", "list", "-o", "json"), "CONSOLE") })
	p.eval("location.href = %q", link)
	p.see(".sign-in", "used already")

	reader := s.roost("-t", "acme", "token", "create", "reader", "--read")
	p.press("wrong" + kb.Enter)
	p.see(".sign-in", "token is unknown")
	p.press(reader + kb.Enter)
	p.see("#viewer", "token:reader · reads only")
	p.see("main", "0 running of 1", "Create tenant acme")
	equal(t, strings.Contains(p.text("body"), "Workers"), false)
	equal(t, p.eval("JSON.stringify(localStorage).includes(%q)", reader), "false")
	p.visit("/actors?t=default")
	p.see("tbody", "ours")
	equal(t, p.count("tbody tr")+p.count("main button"), "10")
	p.visit("/actors/default/theirs")
	p.see("main", "Permission denied")

	p.eval("location.href = %q", s.roostAs(s.roost("-t", "acme", "token", "create", "writer", "--write"), "ui", "--print"))
	p.see("#viewer", "token:writer")
	p.visit("/actors/acme/ours")
	p.click("Resume")
	p.see(".timeline", "token:writer", "Started")
	s.do("_/token/revoke", `{"name":"writer"}`)
	p.see(".sign-in", "session has ended")
}

func TestPageOutlastsOutagesAndFloods(t *testing.T) {
	s := serve(t, "--watch-keepalive=2s")
	s.template("default")
	s.actor("default", "before")
	p := s.signIn(s.token)
	p.press("ga")
	p.see("tbody", "before")

	must(t, s.stop())
	p.see(".outage", "Disconnected. This is how things stood at")
	p.see("tbody", "before")
	s.start()
	s.actor("default", "after")
	p.see("#link", "Live")
	p.see("tbody", "after")

	// A frozen server closes no connection.
	must(t, s.process.Process.Signal(syscall.SIGSTOP))
	p.see("#link", "Disconnected")
	must(t, s.process.Process.Signal(syscall.SIGCONT))
	p.see("#link", "Live")
	p.awaitCount(".outage", 0)

	// A pool makes its items in a few large commits.
	const items = 5000
	p.press("gp")
	p.see("main", "no pools")
	p.eval("window.began = performance.now(), performance.clearResourceTimings()")
	p.eval("window.sampled = false, new MutationObserver(() => (sampled ||= link.innerText === 'Sampling')).observe(link, {subtree: true, characterData: true})")
	s.do("default/pool/create", `{"metadata":{"name":"big"},"spec":{"minCount":%d,"maxCount":%[1]d}}`, items)
	p.see("tbody", "5,000 free")
	p.see("#link", "Live")
	equal(t, p.eval("sampled"), "true")
	var loads, seconds float64
	_, err := fmt.Sscan(p.eval("performance.getEntriesByType('resource').filter((e) => e.name.includes('/v1/pools')).length + ' ' + (performance.now() - began) / 1000"), &loads, &seconds)
	must(t, err)
	if loads < 1 || loads > seconds+2 {
		t.Errorf("%d changes made the page load its list %v times in %.1f s", items, loads, seconds)
	}
}
