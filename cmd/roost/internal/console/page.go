package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/roost/roost/commands/api/respond"
)

//go:embed web
var web embed.FS

// policy lets the page load only its own files and call only its own server. Trusted
// types, of which it may make none, have the browser refuse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not go by the system's table, which may be wrong about modules.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

// servePage needs no token, since the files hold no data.
func servePage(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		respond.WrongMethod(w, http.MethodGet)
		return
	}
	name := cmp.Or(strings.TrimPrefix(r.URL.Path, PagePath), "index.html")
	content, err := web.ReadFile("web/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	for key, value := range map[string]string{
		"Content-Type": contentTypes[path.Ext(name)], "Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff",
		"Referrer-Policy": "no-referrer", "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		"Cache-Control": "no-cache", "ETag": fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)),
	} {
		w.Header().Set(key, value)
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
