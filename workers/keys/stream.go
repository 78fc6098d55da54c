package keys

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/retry"
)

// StreamName is the name of the stream that is a cluster's vault.
const StreamName = "ROOST_KEYS"

const subjectRoot = "roost.keys."

// StreamConfig says how to open a cluster's vault.
type StreamConfig struct {
	// Conn is in an account that no token reaches.
	Conn   *nats.Conn
	Copies int
	// WrappingKey has 32 bytes. It encrypts the stored keys, so the servers' disks alone reveal none.
	WrappingKey []byte
	// Timeout bounds each request to JetStream.
	Timeout time.Duration
}

// Stream is the vault of a cluster: a replicated stream with a subject for each key.
type Stream struct {
	js      jetstream.JetStream
	stream  jetstream.Stream
	wrapper cipher.AEAD
	timeout time.Duration
}

// OpenStream makes the stream if the cluster has none.
func OpenStream(ctx context.Context, config StreamConfig) (*Stream, error) {
	block, err := aes.NewCipher(config.WrappingKey)
	if err != nil {
		return nil, err
	}
	s := &Stream{timeout: config.Timeout}
	if s.wrapper, err = cipher.NewGCMWithRandomNonce(block); err != nil {
		return nil, err
	}
	if s.js, err = jetstream.New(config.Conn); err != nil {
		return nil, err
	}
	s.stream, err = s.js.Stream(ctx, StreamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		// No direct reads, so the leader answers, which has every key.
		s.stream, err = s.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: StreamName, Subjects: []string{subjectRoot + "*"}, Replicas: config.Copies,
		})
	}
	return s, err
}

func unreachable(err error) error {
	if err == nil {
		return nil
	}
	return apierr.New(v1.Error_UNAVAILABLE, "the cluster's keys cannot be reached just now: %v", err)
}

// last tries until ctx ends. The keys' stream has elections of its own, which may end later than the log's,
// and during which NATS refuses or drops requests.
func (s *Stream) last(ctx context.Context, name string) (message *jetstream.RawStreamMsg, err error) {
	for range (retry.Backoff{First: 20 * time.Millisecond, Max: 200 * time.Millisecond}).Attempts(ctx) {
		attempt, cancel := context.WithTimeout(ctx, s.timeout/4)
		message, err = s.stream.GetLastMsgForSubject(attempt, subjectRoot+name)
		cancel()
		if err == nil {
			return message, nil
		}
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, fs.ErrNotExist
		}
	}
	return nil, unreachable(err)
}

// Load implements Vault.
func (s *Stream) Load(name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	message, err := s.last(ctx, name)
	if err != nil {
		return nil, err
	}
	key, err := s.wrapper.Open(nil, nil, message.Data, []byte(name))
	if err != nil {
		return nil, apierr.New(v1.Error_DATA_LOSS, "the cluster's secret does not open key %s", name)
	}
	return key, nil
}

// Add implements Vault.
func (s *Stream) Add(name string, key []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	wrapped := s.wrapper.Seal(nil, nil, key, []byte(name))
	_, err := s.js.Publish(ctx, subjectRoot+name, wrapped, jetstream.WithExpectLastSequencePerSubject(0))
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
		return nil
	}
	return unreachable(err)
}

// Names implements Vault.
func (s *Stream) Names() (names []string, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	// A handle of its own, since Info writes to it.
	stream, err := s.js.Stream(ctx, StreamName)
	if err != nil {
		return nil, unreachable(err)
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(subjectRoot+"*"))
	if err != nil {
		return nil, unreachable(err)
	}
	for subject := range info.State.Subjects {
		names = append(names, strings.TrimPrefix(subject, subjectRoot))
	}
	return names, nil
}

// Erase implements Vault.
func (s *Stream) Erase(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	message, err := s.last(ctx, name)
	if err != nil {
		return err
	}
	return unreachable(s.stream.SecureDeleteMsg(ctx, message.Sequence))
}
