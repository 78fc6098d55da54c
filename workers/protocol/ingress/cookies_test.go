package ingress

import (
	"net/http"
	"testing"
)

func TestAnAnswerReachesOnlyItsOwnHostsCookies(t *testing.T) {
	for _, c := range []struct{ name, sent, want string }{
		{"Set-Cookie", "a=b; Path=/; Domain=example.com; Secure", "a=b; Path=/; Secure"},
		{"Set-Cookie", "a=b;dOmAiN\t = .example.com;DOMAIN=x", "a=b"},
		{"Set-Cookie", `a="b;Domain=example.com;"`, `a="b;"`},
		{"Set-Cookie", "a=b, c=d; Domain=example.com", "a=b, c=d"},
		{"Set-Cookie", ";Domain=example.com", ""},
		{"Set-Cookie", "domain=b; Path=/domain=x", "domain=b; Path=/domain=x"},
		{"Set-Cookie2", "a=b; Domain=example.com", "a=b"},
		{http.TrailerPrefix + "Set-Cookie", "a=b; Domain=example.com", "a=b"},
		{"Clear-Site-Data", `"cache", "cookies"`, `"cache"`},
		{"Clear-Site-Data", `"*"`, `"cache", "storage"`},
		{"Link", "a=b; Domain=example.com", "a=b; Domain=example.com"},
	} {
		header := http.Header{c.name: {c.sent}}
		confineCookies(header)
		if got := header[c.name][0]; got != c.want {
			t.Errorf("%s: %s became %q, want %q", c.name, c.sent, got, c.want)
		}
	}
}
