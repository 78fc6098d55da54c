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

const clientAccountPrefix = "TOKEN-"

var errNotOpen = errors.New("the API is not open yet")

// TokenConfig says how the holders of other tokens than the admin's are let in.
type TokenConfig struct {
	Gate *access.Authenticator
	// Serve serves the API to a caller, on a connection in its account.
	Serve func(*nats.Conn, access.Caller) error
	// MaxConnections is for each token.
	MaxConnections int
}

// AcceptTokens lets the holders of tokens connect from now on.
func (b *Broker) AcceptTokens(config TokenConfig) error {
	admin, err := b.server.LookupAccount(string(AdminAccount))
	if err != nil {
		return err
	}
	defer b.tokens.Store(&config)
	return admin.AddStreamExport(subjects.ChangeRoot+">", nil) // only this package can import it
}

// admitToken gives a token's first client an account, which lasts for as long as the token.
func (b *Broker) admitToken(joining natsserver.ClientAuthentication) bool {
	config := b.tokens.Load()
	pass, err := access.Identity{}, errNotOpen
	if config != nil {
		pass, err = config.Gate.Admit(context.Background(), joining.GetOpts().Token)
	}
	if err != nil {
		if !errors.Is(err, access.ErrUnknown) {
			// A client that is told that its token is bad stops trying.
			_ = b.server.DisconnectClientByID(joining.GetID())
		}
		return false
	}
	account, err := b.accountOf(pass, config)
	if errors.Is(err, access.ErrUnknown) {
		return false
	}
	if err != nil {
		b.logger.Error("a token's account could not be opened", zap.String("token", pass.Principal()), zap.Error(err))
		return false
	}
	holder := &client{socket: socketOf(joining), tokenUID: pass.ID, tenant: pass.Tenant(), principal: pass.Principal()}
	used, added := b.clients.add(joining.GetID(), holder, config.MaxConnections)
	if !added {
		holder.refuse(fmt.Sprintf("%s has %d connections, and its limit is %d; close one, or the admin can raise --max-token-connections",
			pass.Principal(), used, config.MaxConnections))
		return false
	}
	joining.RegisterUser(&natsserver.User{Account: account, Permissions: denyChangePublishing()})
	// This check comes last, so that a client whose token has just ended is either refused here or found by evict.
	return pass.Valid.Err() == nil
}

// accountOf returns a token's account. The first call makes it, and serves the API in it.
func (b *Broker) accountOf(pass access.Identity, config *TokenConfig) (*natsserver.Account, error) {
	b.opening.Lock()
	defer b.opening.Unlock()
	name := Account(clientAccountPrefix + b.server.Name() + "-" + pass.ID)
	if pass.Valid.Err() != nil {
		return nil, access.ErrUnknown // its account may be gone, and nothing would remove a new one
	}
	account, _ := b.server.LookupOrRegisterAccount(string(name))
	if b.served[name] {
		return account, nil
	}
	conn, err := b.Connect(name, "api")
	if err != nil {
		return nil, err
	}
	if err = errors.Join(config.Serve(conn, pass.Caller), conn.Flush()); err == nil && pass.SeesChanges() {
		var admin *natsserver.Account
		if admin, err = b.server.LookupAccount(string(AdminAccount)); err == nil {
			err = account.AddStreamImport(admin, fmt.Sprint(subjects.ChangeRoot, pass.Tenant(), ".>"), "")
		}
	}
	if err != nil {
		b.disconnect(conn)
		return nil, err
	}
	b.served[name] = true
	context.AfterFunc(pass.Valid, func() { b.evict(name, conn) })
	return account, nil
}

// evict closes the connections of a token that has expired or was revoked, and removes its account.
func (b *Broker) evict(name Account, api *nats.Conn) {
	b.disconnect(api)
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
