package browser_test

import "testing"

func TestApplicationTreeLeadsToTheCause(t *testing.T) {
	s := serve(t)
	s.template("default")
	s.actor("default", "cart")
	s.do("default/executable/create", `{"metadata":{"name":"gateway"},"spec":{"executablePath":"sleep","args":["600"]}}`)
	s.do("default/application/create", `{"metadata":{"name":"shop"},"spec":{"core":"gateway","components":[{"kind":"actor","name":"cart"},{"kind":"application","name":"search"}]}}`)
	s.do("default/application/create", `{"metadata":{"name":"search"},"spec":{"parent":"shop","components":[{"kind":"executable","name":"indexer"}]}}`)
	p := s.signIn(s.token)
	p.press("gn")
	p.click("default/shop")
	p.see(".tree", "shop Progressing", "core gateway Ready", "actor cart Ready", "executable indexer Progressing")

	s.do("default/executable/create", `{"metadata":{"name":"indexer"},"spec":{"executablePath":"sh","args":["-c","echo no index; exit 3"]}}`)
	p.see(".tree", "shop Failed", "application search Failed", "executable indexer Failed")
	p.see(".tree .note.bad", "3")
	p.click("indexer")
	p.see(".logs", "no index")

	s.do("default/executable/delete", `{"name":"indexer","wait":"80s"}`)
	s.do("default/executable/create", `{"metadata":{"name":"indexer"},"spec":{"executablePath":"sleep","args":["600"]}}`)
	p.eval("history.back()")
	p.see(".tree", "shop Ready", "search Ready +")
	p.click("+")
	p.see(".tree", "executable indexer Ready")
}
