package ingress

import (
	"net/http"
	"slices"
	"strings"
)

// confineCookies keeps an answer from setting or clearing the cookies of other actors, whose
// hosts share the router's domain. A cookie without a Domain is for its own host alone.
func confineCookies(header http.Header) {
	for name, values := range header {
		switch strings.TrimPrefix(name, http.TrailerPrefix) {
		case "Set-Cookie", "Set-Cookie2":
			for i, cookie := range values {
				values[i] = withoutDomain(cookie)
			}
		case "Clear-Site-Data":
			for i, types := range values {
				values[i] = withoutCookies(types)
			}
		}
	}
}

// withoutDomain splits a cookie as browsers do (RFC 6265, 5.2): at each semicolon, even within quotes.
func withoutDomain(cookie string) string {
	parts := strings.Split(cookie, ";")
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
		name, _, _ := strings.Cut(attribute, "=")
		return strings.EqualFold(strings.TrimSpace(name), "domain")
	})
	return strings.Join(parts[:1+len(attributes)], ";")
}

// withoutCookies takes a value of Clear-Site-Data. Its cookies are those of the whole
// registered domain, while its other types are for one origin.
func withoutCookies(types string) string {
	var kept []string
	for name := range strings.SplitSeq(types, ",") {
		switch {
		case strings.Contains(name, "*"):
			kept = append(kept, `"cache"`, `"storage"`)
		case !strings.Contains(strings.ToLower(name), "cookies"):
			kept = append(kept, strings.TrimSpace(name))
		}
	}
	return strings.Join(kept, ", ")
}
