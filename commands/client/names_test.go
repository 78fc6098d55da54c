package client_test

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
)

var requestName = regexp.MustCompile(`^([A-Z][a-z]+)(\w+?)s?Request$`)

// A method that takes a ResumeActorRequest is ResumeActor, sends actor.resume, and returns an ActorReply.
func TestEachVerbSendsTheCommandThatItsRequestNames(t *testing.T) {
	var sent atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { sent.Store(r.URL.Path) }))
	defer server.Close()
	c, err := client.Connect(t.Context(), client.Config{HTTPURL: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	verbs := 0
	for method, call := range reflect.ValueOf(c).Methods() {
		signature := call.Type()
		if !signature.IsVariadic() || signature.NumOut() != 2 {
			continue
		}
		verbs++
		request := signature.In(signature.NumIn() - 2).Elem()
		words := requestName.FindStringSubmatch(request.Name())
		kind := kinds.Kind(strings.ToLower(words[2]))
		tenant, args := "_", []reflect.Value{reflect.ValueOf(t.Context())}
		if !kind.Global() {
			tenant, args = "acme", append(args, reflect.ValueOf("acme"))
		}
		results := call.Call(append(args, reflect.New(request)))
		want := "/v1/commands/" + tenant + "/" + string(kind) + "/" + strings.ToLower(words[1])
		if sent.Load() != want || !results[1].IsNil() || results[0].Type().Elem().Name() != words[2]+"Reply" || !strings.HasPrefix(request.Name(), method.Name) {
			t.Errorf("%s sent %s, not %s, and returned a %s and %v", method.Name, sent.Load(), want, results[0].Type(), results[1])
		}
	}
	if verbs < 40 {
		t.Errorf("only %d verbs were found", verbs)
	}
}
