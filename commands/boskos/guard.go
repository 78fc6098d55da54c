package boskos

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/roost/roost/commands/access"
)

// Guard lets through the requests that no web page has made and whose caller is known.
func Guard(callerOf func(*http.Request) access.Caller, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch caller := callerOf(r); {
		case fromPage(r):
			http.Error(w, "requests from web pages are refused", http.StatusForbidden)
		case !caller.Known():
			w.Header().Set("WWW-Authenticate", `Basic realm="boskos"`)
			http.Error(w, "send a token as the password of basic auth", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r.WithContext(access.With(r.Context(), caller)))
		}
	})
}

// fromPage goes by headers that a page cannot remove. A page whose host name was made to point
// here sends none of them with a GET, so a browser must also call the server by an address or as localhost.
func fromPage(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); r.Header.Get("Origin") != "" || site != "" && site != "none" {
		return true
	}
	if !strings.HasPrefix(r.UserAgent(), "Mozilla/") {
		return false
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	_, err := netip.ParseAddr(host)
	return err != nil && host != "localhost"
}
