package boskossync

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/boskos"
	"github.com/roost/roost/commands/boskos/boskosfile"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
)

// importOnce applies a file that the pools do not remember. The flag can then stay: a second
// import would bring back leases that have ended. For the same reason the file may be removed.
func (s *Syncer) importOnce(ctx context.Context, pools []*v1.Pool, configErr error) error {
	state, err := boskosfile.ReadState(s.ImportFile)
	imported := slices.ContainsFunc(pools, func(pool *v1.Pool) bool {
		digest := pool.GetStatus().GetImportDigest()
		return digest != "" && (digest == state.Digest || errors.Is(err, fs.ErrNotExist))
	})
	switch {
	case imported:
		s.digest = state.Digest
		s.Logger.Info("the import was applied at an earlier start", zap.String("file", s.ImportFile))
		return nil
	case err != nil:
		return err
	case configErr != nil:
		return fmt.Errorf("an import needs a good config: %w", configErr)
	}
	byType, leases := map[string][]*v1.ImportPoolRequest_Record{}, 0
	for _, resource := range state.Resources {
		byType[resource.Type] = append(byType[resource.Type], recordOf(resource))
		if resource.Owner != "" {
			leases++
		}
	}
	err = inParallel(slices.Collect(maps.Keys(byType)), func(itemType string) error {
		return s.importType(ctx, itemType, byType[itemType])
	})
	if err == nil {
		s.digest = state.Digest
		s.Logger.Info("imported", zap.String("file", s.ImportFile), zap.Int("resources", len(state.Resources)), zap.Int("leases", leases))
	}
	return err
}

func recordOf(resource boskos.Resource) *v1.ImportPoolRequest_Record {
	record := &v1.ImportPoolRequest_Record{
		Name: resource.Name, Phase: resource.State, Owner: resource.Owner, UserData: resource.UserData,
		TouchTime: timestamppb.New(resource.LastUpdate),
	}
	// The other server's clock may be ahead.
	if now := time.Now(); resource.LastUpdate.After(now) {
		record.TouchTime = timestamppb.New(now)
	}
	if resource.Expiration != nil {
		record.ExpireTime = timestamppb.New(*resource.Expiration)
	}
	return record
}

func (s *Syncer) importType(ctx context.Context, itemType string, records []*v1.ImportPoolRequest_Record) error {
	for len(records) > 0 {
		request := &v1.ImportPoolRequest{Name: names.OfType(itemType), Type: itemType}
		request.Records, records = split(records, namesPerCommand)
		if err := s.sendUntilDone(ctx, request.GetName(), subjects.Import, request); err != nil {
			return err
		}
	}
	return nil
}
