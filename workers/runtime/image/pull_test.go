package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func listen(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// hubWith has an image of one file under each name. Front sees each later request first, and reports whether it has answered.
func hubWith(t *testing.T, front func(http.ResponseWriter, *http.Request) bool, names ...string) (host string) {
	var filled atomic.Bool
	hub := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	host = listen(t, func(w http.ResponseWriter, r *http.Request) {
		if front == nil || !filled.Load() || !front(w, r) {
			hub.ServeHTTP(w, r)
		}
	})
	for _, file := range names {
		tag, err := name.NewTag(host + "/" + file)
		must(t, err)
		must(t, remote.Write(tag, imageOf(t, file)))
	}
	filled.Store(true)
	return host
}

func restricted(tenant string, registries ...string) *v1.ImagePull {
	return &v1.ImagePull{Area: tenant, QuotaBytes: 1 << 20, Restricted: true, Registries: registries}
}

func TestARestrictedPullReachesNoPrivateAddress(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	private := listen(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	byName := strings.Replace(private, "127.0.0.1", "localhost", 1)
	redirecting := hubWith(t, func(w http.ResponseWriter, r *http.Request) bool {
		redirect := strings.Contains(r.URL.Path, "/early/manifests/") || strings.Contains(r.URL.Path, "/late/blobs/")
		if redirect {
			http.Redirect(w, r, "http://"+private+"/", http.StatusFound)
		}
		return redirect
	}, "early", "late")
	challenging := listen(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+byName+`/token"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	store := &Store{Dir: t.TempDir(), MaxBytes: 1 << 30}
	for _, reference := range []string{private + "/app", byName + "/app", redirecting + "/early", redirecting + "/late", challenging + "/app"} {
		_, err := store.Get(t.Context(), reference, "", restricted("a", redirecting, challenging))
		if !strings.Contains(fmt.Sprint(err), "is not a public address") || reached.Load() > 0 {
			t.Errorf("%s: %d requests: %v", reference, reached.Load(), err)
		}
	}
	if _, err := store.Get(t.Context(), "oci:"+layoutOf(t, imageOf(t, "file")), "", restricted("a")); !strings.Contains(fmt.Sprint(err), "only images from a registry") {
		t.Error(err)
	}
}

func TestAListedRegistryIsOneHostAndPort(t *testing.T) {
	for target, want := range map[string]bool{
		"https://HUB.corp/v2": true, "https://hub.corp:443": true, "http://hub.corp": true, "http://other.corp:5000": true,
		"https://hub.corp:22": false, "https://other.corp": false, "https://hub.corp.example.com": false, "https://hub.corp@example.com": false,
	} {
		parsed, err := url.Parse(target)
		must(t, err)
		if listed([]string{"hub.corp", "other.corp:5000"}, parsed) != want {
			t.Errorf("%s: listed should be %v", target, want)
		}
	}
}

func TestNoReplyIsQuoted(t *testing.T) {
	t.Parallel()
	const private = "confidential"
	for kind, handler := range map[string]http.HandlerFunc{
		"a refusal": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, private, http.StatusTeapot) },
		"an outage": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, private, http.StatusBadGateway) },
		"no token": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/token" {
				w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token"`)
				w.WriteHeader(http.StatusUnauthorized)
			}
			_, _ = fmt.Fprintf(w, `{"key":%q}`, private)
		},
		"no HTTP": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, private+"\r\n\r\n")
			_ = conn.Close()
		},
	} {
		host := listen(t, handler)
		if _, err := (Sources{}).Resolve(t.Context(), host+"/app", restricted("a", host)); err == nil || strings.Contains(err.Error(), private) {
			t.Errorf("%s: %v", kind, err)
		}
	}
}

func TestTransientFailuresAreRetried(t *testing.T) {
	for kind, fault := range map[string]http.HandlerFunc{
		"503":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"429":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"no reply": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"cut short": func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		},
	} {
		layers, err := imageOf(t, "app").Layers()
		must(t, err)
		layer, err := layers[0].Digest()
		must(t, err)
		for _, part := range []string{"manifests", "blobs", layer.Hex} {
			t.Run(fmt.Sprintf("%s %.9s", kind, part), func(t *testing.T) {
				t.Parallel()
				var faults atomic.Int32
				host := hubWith(t, func(w http.ResponseWriter, r *http.Request) bool {
					w.Header().Set("Connection", "close") // or net/http would repeat the request by itself
					faulty := strings.Contains(r.URL.Path, part) && faults.Add(1) == 1
					if faulty {
						fault(w, r)
					}
					return faulty
				}, "app")
				_, err := (&Store{Dir: t.TempDir(), MaxBytes: 1 << 30}).Get(t.Context(), host+"/app", "", restricted("a", host))
				if err != nil || faults.Load() < 2 {
					t.Fatal(faults.Load(), err)
				}
			})
		}
	}
}

func TestAnOutageEndsWithTheDeadline(t *testing.T) {
	t.Parallel()
	host := listen(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := (&Store{Dir: t.TempDir()}).Get(ctx, host+"/app", "", restricted("a", host)); !errors.Is(err, ErrUnavailable) {
		t.Fatal(err)
	}
}

func TestACachedImageServesOnlyItsOwner(t *testing.T) {
	t.Parallel()
	var closed atomic.Bool
	host := hubWith(t, func(w http.ResponseWriter, _ *http.Request) bool {
		if closed.Load() {
			w.WriteHeader(http.StatusForbidden)
		}
		return closed.Load()
	}, "app")
	store, reference := &Store{Dir: t.TempDir(), MaxBytes: 1 << 30, Sources: Sources{AuthFile: authWith(t, "{}")}}, host+"/app"
	_, err := store.Get(t.Context(), reference, "", nil)
	must(t, err)
	own, err := store.Get(t.Context(), reference, "", restricted("a", host))
	must(t, err)
	closed.Store(true)
	if _, err := store.Get(t.Context(), reference, own.Digest, restricted("b", host)); !strings.Contains(fmt.Sprint(err), "refuses access") {
		t.Fatal(err)
	}
	again, err := store.Get(t.Context(), reference, own.Digest, restricted("a", host))
	must(t, err)
	again.Release()

	store.DropTenants(store.Tenants())
	_, err = os.Stat(own.Root)
	must(t, err)
	own.Release()
	if tenants := store.Tenants(); len(tenants) > 0 {
		t.Fatal("these are left:", tenants)
	}
}

func TestATenantsImageLeavesRoomOnTheDisk(t *testing.T) {
	t.Parallel()
	host := hubWith(t, nil, "first")
	store := &Store{Dir: t.TempDir(), MaxBytes: 1 << 30, KeepFreeBytes: 1 << 60}
	if _, err := store.Get(t.Context(), host+"/first", "", restricted("a", host)); !strings.Contains(fmt.Sprint(err), "of the worker's disk") {
		t.Fatal(err)
	}
	if kept := store.list(tenantFolder("a")); len(kept) > 0 {
		t.Fatal(kept)
	}
}

func TestUnusedImagesGiveWayToAQuota(t *testing.T) {
	t.Parallel()
	host := hubWith(t, nil, "first", "second")
	store, pull := &Store{Dir: t.TempDir(), MaxBytes: 1 << 30}, restricted("a", host)
	first, err := store.Get(t.Context(), host+"/first", "", pull)
	must(t, err)
	pull.QuotaBytes = first.Bytes
	if _, err := store.Get(t.Context(), host+"/second", "", pull); !strings.Contains(fmt.Sprint(err), "quota imageBytes") {
		t.Fatal(err)
	}
	first.Release()
	_, err = store.Get(t.Context(), host+"/second", "", pull)
	must(t, err)
	if kept := store.list(tenantFolder("a")); len(kept) != 1 {
		t.Fatal(kept)
	}
}

func authWith(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "auth.json")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestWhoseCredentialsAPullHas(t *testing.T) {
	const hub = `{"auths":{"docker.io":{"username":"%s","password":"p"}}%s}`
	sources := Sources{AuthFile: authWith(t, fmt.Sprintf(hub, "operator", ""))}
	target, err := name.NewRepository("library/alpine")
	must(t, err)
	for _, c := range []struct {
		pull *v1.ImagePull
		want string
	}{
		{nil, "operator"},
		{&v1.ImagePull{}, "operator"},
		{&v1.ImagePull{Restricted: true}, ""},
		{&v1.ImagePull{Secret: "s", Credentials: "tenant:p:q\n"}, "tenant"},
		{&v1.ImagePull{Secret: "s", Credentials: fmt.Sprintf(hub, "tenant", `,"credsStore":"never-run"`)}, "tenant"},
		{&v1.ImagePull{Secret: "s", Credentials: `{"auths":{"example.com":{"username":"tenant","password":"p"}}}`}, ""},
	} {
		found, err := sources.keychain(c.pull).Resolve(target)
		must(t, err)
		given, err := authn.Authorization(t.Context(), found)
		must(t, err)
		if given.Username != c.want {
			t.Errorf("%v pulls as %q", c.pull, given.Username)
		}
	}
}
