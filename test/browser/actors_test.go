package browser_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestFindActorsAndFollowThem(t *testing.T) {
	s := serve(t, "--slots=4")
	p := s.signIn(s.token)
	p.see("main", "Nothing needs attention", "No wakes in this time", "0 used of 4")
	p.press("ga")
	p.see("main", "There are no actors yet", "roost actor create")

	s.template("default")
	for i := range 120 {
		s.actor("default", fmt.Sprintf("a%03d", i))
	}
	p.see(".filters", "All 120", "Suspended 120")
	p.awaitCount("tbody tr", 50)
	p.click("Next")
	p.see("tbody tr:first-child", "a050")
	p.press("]")
	p.awaitCount("tbody tr", 20)
	p.click("Previous")
	p.see("tbody tr:first-child", "a050")

	p.eval("document.querySelector('input').focus()")
	p.press("A11")
	p.awaitCount("tbody tr", 10)
	equal(t, s.count("a113"), "1")
	p.see("tbody", "a113 Running")
	equal(t, p.eval("document.activeElement.value"), "A11")
	p.click("Running")
	p.awaitCount("tbody tr", 1)
	p.do(chromedp.Reload())
	p.see("tbody", "a113 Running")
	equal(t, p.count("tbody tr")+p.eval("document.querySelector('input').value"), "1A11")

	p.visit("/actors?q=team=ml")
	p.see("main", "Nothing matches")
	s.do("default/actor/update", `{"name":"a007","updateMask":"metadata.labels","metadata":{"labels":{"team":"ml"}}}`)
	p.see("tbody", "a007")
	p.press("jR")
	p.see("tbody", "a007 Running")
	p.visit("/actors?q=((")
	p.see("main", "Invalid argument")

	p.press("go")
	p.see(".tiles", "2 running of 120", "2 used of 4")
	p.see("[aria-label='Wake latency']", "2 wakes", "p95")
	p.see("[aria-label='Changes']", "a007")
	p.awaitCount(".cells i.good", 2)
	equal(t, p.eval("[...document.querySelectorAll('.plot path')].map((path) => path.getTotalLength() > 0)"), "true,true,true,true")
	p.click("local")
	p.see("tbody", "a007", "a113")

	p.click("Go to…")
	p.awaitCount("dialog[open] input", 1)
	p.press("a042" + kb.Enter)
	p.see("h1", "a042")
	p.visit("/actors/default/nobody")
	p.see("main", "Not found", "nobody")
}

func TestResumeSuspendAndFork(t *testing.T) {
	s := serve(t)
	s.template("default")
	s.actor("default", "parent")
	p := s.signIn(s.token)
	p.visit("/actors/default/parent")
	p.see(".heading", "parent Suspended")
	p.click("Resume")
	p.see(".heading", "parent Running")
	p.see(".timeline", "Created", "Placed worker local", "Started")
	equal(t, s.count("parent"), "1")

	p.click("Logs")
	p.see(".logs", " "+markup)
	p.keptAsText()

	// The fork gets state that is in no snapshot yet.
	p.click("Fork")
	p.awaitCount("dialog[open] input", 1)
	p.press("Bad Name" + kb.Enter)
	p.see("dialog .callout", "Bad Name")
	p.eval("document.querySelector('dialog input').select()")
	p.press("child" + kb.Enter)
	p.see(".heading", "child Suspended")
	p.see(".tree", "actor parent Running snapshot parent-", "actor child")
	equal(t, s.count("child"), "2")

	p.click("parent")
	p.see(".heading", "parent Running")
	p.click("Suspend")
	p.see(".heading", "parent Suspended")
	p.see(".tree", "latest", "actor child Running")
	p.click("Fork from here")
	p.awaitCount("dialog[open] input", 1)
	p.press("twin" + kb.Enter)
	p.see(".heading", "twin Suspended")

	s.roost("template", "create", "broken", "--", "sh", "-c", `echo "$0" >&2; exit 3`, markup)
	s.roost("actor", "create", "doomed", "--template", "broken")
	p.visit("/actors/default/doomed")
	p.see(".heading", "doomed")
	p.press("R")
	p.see(".toast.bad", "code 3")
	p.see(".callout", markup)
	p.press("go")
	p.see("[aria-label='Needs attention']", "doomed Crashed", markup)
	p.keptAsText()
}
