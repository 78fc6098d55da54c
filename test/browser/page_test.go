package browser_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// page is the one tab of a browser of its own. The test fails if a script throws, or breaks the content security policy.
type page struct {
	t   *testing.T
	ctx context.Context
}

func browse(t *testing.T, url string) page {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.WindowSize(1360, 900), chromedp.StartTimeout(waitTimeout), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	must(t, chromedp.Do(ctx))
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleException || message.Type == chromedp.ConsoleError && !strings.HasPrefix(message.Text, "Failed to load resource") {
				t.Errorf("the page says: %s", message.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-read
	})
	p := page{t, ctx}
	p.do(chromedp.Navigate(url))
	return p
}

// signIn follows the link that `roost ui` prints for a token.
func (s *server) signIn(token string) page {
	s.t.Helper()
	p := browse(s.t, s.roostAs(token, "ui", "--print"))
	p.see("#link", "Live")
	p.arrive()
	return p
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, waitTimeout)
	defer cancel()
	must(p.t, chromedp.Do(ctx, steps...))
}

func (p page) eval(script string, args ...any) string {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, waitTimeout)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(script, args...)+")"))
	must(p.t, err)
	return value
}

// text is that of all that a selector finds, with single spaces.
func (p page) text(selector string) string {
	p.t.Helper()
	return strings.Join(strings.Fields(p.eval(`[...document.querySelectorAll(%q)].map((e) => e.innerText).join(' ')`, selector)), " ")
}

func (p page) await(what string, done func() bool) {
	p.t.Helper()
	if !eventually(done) {
		p.t.Fatalf("gave up waiting for %s at %s, which shows:\n%s", what, p.eval("location.hash"), p.text("body"))
	}
}

// see waits until each part is in the text of a selector.
func (p page) see(selector string, parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		p.await(fmt.Sprintf("%q in %s", part, selector), func() bool { return strings.Contains(p.text(selector), part) })
	}
}

func (p page) count(selector string) string {
	p.t.Helper()
	return p.eval(`document.querySelectorAll(%q).length`, selector)
}

func (p page) awaitCount(selector string, want int) {
	p.t.Helper()
	p.await(fmt.Sprint(want, " of ", selector), func() bool { return p.count(selector) == fmt.Sprint(want) })
}

// keptAsText fails if users' markup has become an element.
func (p page) keptAsText() {
	p.t.Helper()
	equal(p.t, p.count("main img"), "0")
}
