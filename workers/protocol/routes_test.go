package protocol

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

// Workers of earlier releases make just these requests.
func TestRoutesAreThoseOfTheProtocolsVersion(t *testing.T) {
	cases := []struct {
		route  Route
		values []string
		want   string
	}{
		{RouteJoin, nil, "GET /v1/link/w"},
		{RouteReportActor, []string{"t"}, "POST /v1/link/w/actors/t/report"},
		{RouteReportExecutable, []string{"t"}, "POST /v1/link/w/executables/t/report"},
		{RouteLaunchSpec, []string{"t", "n", "u"}, "GET /v1/link/w/actors/t/n/u"},
		{RouteExecutable, []string{"t", "n"}, "GET /v1/link/w/executables/t/n"},
		{RouteSecrets, []string{"t", "n", "u"}, "GET /v1/link/w/executables/t/n/u"},
		{RouteGone, nil, "POST /v1/link/w/gone"},
		{RouteKeepLogs, []string{"t", "n", "u"}, "PUT /v1/link/w/actors/t/n/u/logs"},
		{RouteUpload, []string{"t", "n", "u", "3", "FULL"}, "PUT /v1/link/w/actors/t/n/u/3/FULL"},
		{RouteDownload, []string{"t", "n"}, "GET /v1/link/w/snapshots/t/n"},
		{RouteSelf, []string{"t", "n", "u"}, "DELETE /v1/link/w/self/t/n/u"},
	}
	mux := http.NewServeMux()
	for _, c := range cases {
		mux.Handle(c.route.Pattern(), http.NotFoundHandler())
	}
	for _, c := range cases {
		method, path := cmp.Or(c.route.Method(), http.MethodDelete), Root+"w"+c.route.Path(c.values...)
		_, matched := mux.Handler(httptest.NewRequestWithContext(t.Context(), method, path, nil))
		if got := method + " " + path; got != c.want || matched != c.route.Pattern() {
			t.Errorf("%s matches %q; want %s to match %q", got, matched, c.want, c.route.Pattern())
		}
	}
}

func TestAProgramsRequestArrivesWithItsOwnCredentialsAndNotTheWorkers(t *testing.T) {
	for _, credentials := range [][]string{nil, {"Bearer program"}} {
		program := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/call/b/x?y=1", nil)
		program.Header["Authorization"] = credentials
		passed := httptest.NewRequestWithContext(t.Context(), http.MethodGet, Root+"w"+RouteSelf.Path("t", "n", "u"), nil)
		passed.Header = program.Header.Clone()
		WrapSelfRequest(passed.Header, program, "worker")
		got, err := UnwrapSelfRequest(passed)
		if err != nil {
			t.Fatal(err)
		}
		if got.URL.String() != "/call/b/x?y=1" || !slices.Equal(got.Header["Authorization"], credentials) {
			t.Errorf("got %s with %q", got.URL, got.Header["Authorization"])
		}
	}
}
