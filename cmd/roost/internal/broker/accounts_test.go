package broker

import (
	"testing"

	"go.uber.org/zap"
)

func TestAnEvictedAccountIsForgotten(t *testing.T) {
	b, err := Start(Config{Dir: t.TempDir(), Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	const name = clientAccountPrefix + "a"
	b.server.LookupOrRegisterAccount(name)
	api, err := b.Connect(name, "api")
	if err != nil {
		t.Fatal(err)
	}
	b.evict(name, api)
	if _, err := b.server.LookupAccount(name); err == nil {
		t.Error("NATS still has the account")
	}
}
