package load

import (
	"context"
	"encoding/hex"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"
)

// PageSize is the number of objects in a page.
const PageSize = 100

// Key is an object of the set, with the version that its last write gave it.
type Key struct {
	Name    string
	Version int64
}

// Keys is a set of objects in the order of their names.
type Keys []Key

// NewKeys makes random names.
func NewKeys(count int) Keys {
	names := make([]string, count)
	for i := range names {
		names[i] = NewName()
	}
	slices.Sort(names)
	keys := make(Keys, count)
	for i, name := range names {
		keys[i].Name = name
	}
	return keys
}

// NewName returns one that falls anywhere among the others.
func NewName() string { return "a" + Text(16) }

// Text returns an even number of random hexadecimal digits.
func Text(length int) string {
	random := make([]byte, 0, length/2+8)
	for len(random) < length/2 {
		word := rand.Uint64()
		for shift := 0; shift < 64; shift += 8 {
			random = append(random, byte(word>>shift))
		}
	}
	return hex.EncodeToString(random[:length/2])
}

// Any picks one.
func (k Keys) Any() *Key { return &k[rand.N(len(k))] }

// Own picks one that no other client gets, so that no write is refused. They lie all over the set.
func (k Keys) Own(client, clients int) *Key { return &k[rand.N(len(k)/clients)*clients+client] }

// Fill calls create for each key, in a random order and from many clients.
func (k Keys) Fill(ctx context.Context, create func(client int, key *Key) error) error {
	const clients = 256
	group, ctx := errgroup.WithContext(ctx)
	order := rand.Perm(len(k))
	for client := range clients {
		group.Go(func() (err error) {
			for i := client; i < len(k) && err == nil && ctx.Err() == nil; i += clients {
				err = create(client, &k[order[i]])
			}
			return err
		})
	}
	return group.Wait()
}
