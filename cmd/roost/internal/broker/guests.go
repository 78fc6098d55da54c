package broker

import (
	"context"
	"errors"
	"fmt"
	"math"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/proto/subjects"
)

const guestPrefix = "TOKEN-"

var errNotOpen = errors.New("the doors are not open yet")

// Guests says how the holders of other tokens than the admin's are let in.
type Guests struct {
	Gate *access.Gate
	// Serve opens the doors for a caller, on a connection in its account.
	Serve func(*nats.Conn, access.Caller) error
	// MaxConnections is for each token.
	MaxConnections int
}

// Welcome lets guests in from now on.
func (b *Broker) Welcome(guests Guests) error {
	admin, err := b.server.LookupAccount(string(AdminAccount))
	if err != nil {
		return err
	}
	defer b.guests.Store(&guests)
	return admin.AddStreamExport(subjects.ChangeRoot+">", nil) // only this package can import it
}

// admitGuest gives a token's first client an account, which lasts for as long as the token.
func (b *Broker) admitGuest(joining natsserver.ClientAuthentication) bool {
	guests := b.guests.Load()
	pass, err := access.Pass{}, errNotOpen
	if guests != nil {
		pass, err = guests.Gate.Admit(context.Background(), joining.GetOpts().Token)
	}
	if err != nil {
		if !errors.Is(err, access.ErrUnknown) {
			// A client that is told that its token is bad stops trying.
			_ = b.server.DisconnectClientByID(joining.GetID())
		}
		return false
	}
	account, err := b.accountOf(pass, guests)
	if errors.Is(err, access.ErrUnknown) {
		return false
	}
	if err != nil {
		b.logger.Error("a token's account could not be opened", zap.String("token", pass.Principal()), zap.Error(err))
		return false
	}
	guest := &client{socket: socketOf(joining), tokenUID: pass.ID, tenant: pass.Tenant(), principal: pass.Principal()}
	used, added := b.clients.add(joining.GetID(), guest, guests.MaxConnections)
	if !added {
		guest.refuse(fmt.Sprintf("%s has %d connections, and its limit is %d; close one, or the admin can raise --max-token-connections", pass.Principal(), used, guests.MaxConnections))
		return false
	}
	joining.RegisterUser(&natsserver.User{Account: account, Permissions: noChanges()})
	// Last, so that a client is either refused here or found by evict.
	return pass.Valid.Err() == nil
}

func (b *Broker) accountOf(pass access.Pass, guests *Guests) (*natsserver.Account, error) {
	b.opening.Lock()
	defer b.opening.Unlock()
	name := Account(guestPrefix + b.server.Name() + "-" + pass.ID)
	if pass.Valid.Err() != nil {
		return nil, access.ErrUnknown // its account may be gone, and nothing would remove a new one
	}
	account, _ := b.server.LookupOrRegisterAccount(string(name))
	if b.served[name] {
		return account, nil
	}
	conn, err := b.Connect(name, "door")
	if err != nil {
		return nil, err
	}
	if err = errors.Join(guests.Serve(conn, pass.Caller), conn.Flush()); err == nil && pass.SeesChanges() {
		var admin *natsserver.Account
		if admin, err = b.server.LookupAccount(string(AdminAccount)); err == nil {
			err = account.AddStreamImport(admin, fmt.Sprint(subjects.ChangeRoot, pass.Tenant(), ".>"), "")
		}
	}
	if err != nil {
		b.hangUp(conn)
		return nil, err
	}
	b.served[name] = true
	context.AfterFunc(pass.Valid, func() { b.evict(name, conn) })
	return account, nil
}

func (b *Broker) evict(name Account, door *nats.Conn) {
	b.hangUp(door)
	open, err := b.server.Connz(&natsserver.ConnzOptions{Account: string(name), Limit: math.MaxInt32})
	if err != nil {
		b.logger.Error("the connections of an ended token could not be listed", zap.Error(err))
		return
	}
	for _, conn := range open.Conns {
		_ = b.server.DisconnectClientByID(conn.Cid) // it has just left
	}
	b.opening.Lock()
	defer b.opening.Unlock()
	delete(b.served, name)
	b.accounts.Delete(string(name))
}
