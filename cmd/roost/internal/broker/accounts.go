package broker

import (
	"errors"
	"reflect"
	"sync"

	natsserver "github.com/nats-io/nats-server/v2/server"
)

// accountsOf returns the server's own table of accounts. NATS deletes from it only when it reloads
// its configuration, so it would keep the account of every token that has ever connected.
func accountsOf(server *natsserver.Server) (*sync.Map, error) {
	field := reflect.ValueOf(server).Elem().FieldByName("accounts")
	if !field.IsValid() || field.Type() != reflect.TypeFor[sync.Map]() {
		return nil, errors.New("this build's NATS keeps its accounts in another way than Roost expects")
	}
	return (*sync.Map)(field.Addr().UnsafePointer()), nil
}
