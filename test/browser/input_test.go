package browser_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// arrive waits until what is shown belongs to the address, and no longer to the one before.
func (p page) arrive() {
	p.t.Helper()
	p.await("the address's page", func() bool {
		return p.eval(`document.querySelector('.sign-in') !== null || document.querySelector('main')?.dataset.address === location.hash.slice(1)`) == "true"
	})
}

// aim finds the link or button with a text. The page is live and may move before the mouse
// lands, so until strike has ended, a click on anything else is swallowed.
func (p page) aim(text string) (x, y float64, found bool) {
	p.t.Helper()
	_, err := fmt.Sscan(p.eval(`(() => {
		const controls = 'a[href], button:enabled';
		const wanted = (e) => e?.firstChild?.textContent === %q || e?.textContent === %[1]q;
		const control = [...(document.querySelector('dialog') ?? document).querySelectorAll(controls)].find(wanted);
		if (!control) return '';
		window.shot = {hit: false, guard: new AbortController()};
		addEventListener('click', (event) => {
			shot.hit = wanted(event.target.closest(controls));
			shot.guard.abort();
			if (shot.hit) return;
			event.preventDefault();
			event.stopImmediatePropagation();
		}, {capture: true, signal: shot.guard.signal});
		control.scrollIntoView({block: 'center'});
		const box = control.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2].join(' ');
	})()`, text), &x, &y)
	return x, y, err == nil
}

// strike reports whether the mouse met what was aimed at.
func (p page) strike(x, y float64) bool {
	p.t.Helper()
	p.do(chromedp.MouseClickXY(x, y))
	return p.eval("(shot.guard.abort(), shot.hit)") == "true"
}

// click uses the mouse on the link or button with a text.
func (p page) click(text string) {
	p.t.Helper()
	p.await("a click on "+text, func() bool {
		x, y, found := p.aim(text)
		return found && p.strike(x, y)
	})
	p.arrive()
}

// asKeyboard sends a key as a real keyboard does. Only then does Chromium drop the character
// of a key that the page has taken.
func asKeyboard(event *input.DispatchKeyEventParams) {
	if event.Type == kb.KeyDown {
		event.Type = kb.KeyRawDown
	}
}

func (p page) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys, asKeyboard))
	p.arrive()
}

func (p page) visit(address string) {
	p.t.Helper()
	p.eval("location.hash = %q", address)
	p.arrive()
}

func TestLastPageStaysBusyUntilTheNextHasLoaded(t *testing.T) {
	s := serve(t)
	p := s.signIn(s.token)
	equal(t, p.count("main[aria-busy]"), "0")

	must(t, s.process.Process.Signal(syscall.SIGSTOP))
	p.do(chromedp.KeyEvent("ga", asKeyboard))
	p.see("main[aria-busy=true] h1", "Overview")
	must(t, s.process.Process.Signal(syscall.SIGCONT))
	p.arrive()
	equal(t, p.text("main:not([aria-busy]) h1"), "Actors")
}

func TestClickOnAControlThatHasMovedDoesNothing(t *testing.T) {
	s := serve(t)
	s.template("default")
	s.actor("default", "second")
	p := s.signIn(s.token)
	p.press("ga")
	x, y, found := p.aim("default/second")
	equal(t, found, true)

	s.actor("default", "first")
	p.see("tbody tr:first-child", "first")
	equal(t, p.strike(x, y), false)
	equal(t, p.eval("location.hash"), "#/actors")
	p.click("default/second")
	p.see("h1", "second")
}

func TestKeyThatThePageTakesDoesNothingElse(t *testing.T) {
	s := serve(t)
	s.roost("tenant", "create", "acme")
	p := s.signIn(s.token)

	// Closing the dialog gives the focus back to this button, which Enter must not press again.
	p.click("All tenants")
	p.see("dialog .found", "acme")
	p.press(kb.ArrowDown + kb.Enter)
	p.see("#tenant", "acme")
	equal(t, p.count("dialog"), "0")

	p.press("t")
	equal(t, p.eval("document.querySelector('dialog input').value"), "")
}
