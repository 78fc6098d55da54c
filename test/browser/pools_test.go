package browser_test

import "testing"

func TestPoolShowsHoldersAndQueue(t *testing.T) {
	s := serve(t)
	s.roost("pool", "create", "gpus", "--items", "gpu-0")
	s.do("default/pool/acquire", `{"name":"gpus","owner":%q}`, markup)
	p := s.signIn(s.token)
	p.press("gp")
	p.see("tbody", "gpus Active 1 / 1")
	p.click("default/gpus")
	p.see("[aria-label=Holders]", "gpu-0 "+markup)
	p.see("[aria-label=Queue]", "Nobody waits")
	p.keptAsText()

	served := make(chan error, 1)
	go func() { served <- s.send("default/pool/acquire", `{"name":"gpus","owner":"first","wait":"10m"}`) }()
	p.see("[aria-label=Queue]", "1 first free")
	equal(t, s.send("default/pool/acquire", `{"name":"gpus","owner":"second","requestId":"r"}`) != nil, true)
	p.see("[aria-label=Queue]", "2 second free")
	s.do("default/item/release", `{"name":"gpu-0","force":true}`)
	must(t, <-served)
	p.see("[aria-label=Holders]", "gpu-0 first")
	p.see("[aria-label=Queue]", "1 second free")
	p.click("Items")
	p.see("tbody", "gpu-0 busy first")
}
