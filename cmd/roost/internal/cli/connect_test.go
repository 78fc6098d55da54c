package cli

import "testing"

func TestAListIsLoopbackOnlyIfEachServerIs(t *testing.T) {
	for urls, want := range map[string]bool{
		"localhost:7070": true,
		"http://127.0.0.1:7070, http://[::1]:7071":           true,
		"http://127.0.0.1:7070/,http://roost.invalid:7070":   false,
		"http://roost.invalid:7070/,http://127.0.0.1:7070":   false,
		"nats://localhost,nats://localhost,nats://r.invalid": false,
	} {
		if isLoopback(urls) != want {
			t.Errorf("%s: not %t", urls, want)
		}
	}
}
