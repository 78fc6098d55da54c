package hmp_test

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/roost/roost/proto/hmp"
)

func FuzzFrames(f *testing.F) {
	var stream bytes.Buffer
	size := hmp.Size{Width: 80, Height: 24}
	for _, frame := range []hmp.Frame{hmp.HelloFrame(size), {Type: hmp.StateSync}, hmp.ResizeFrame(size), hmp.ExitFrame(-1)} {
		if err := frame.Send(&stream); err != nil {
			f.Fatal(err)
		}
	}
	f.Add(stream.Bytes(), uint32(hmp.MaxPayload))
	f.Add(stream.Bytes(), uint32(8))
	f.Add([]byte("\x03\x00\x00\x00\x01cut short"), uint32(hmp.MaxPayload))
	f.Fuzz(func(t *testing.T, stream []byte, limit uint32) {
		var again bytes.Buffer
		for from := iotest.HalfReader(bytes.NewReader(stream)); ; {
			frame, err := hmp.ReadAtMost(from, int64(limit))
			if err != nil {
				if whole := again.Len() == len(stream); errors.Is(err, io.EOF) != whole || !bytes.HasPrefix(stream, again.Bytes()) {
					t.Fatalf("it ended with %v, and the frames make %q", err, again.Bytes())
				}
				return
			}
			if len(frame.Payload) > int(limit) || cap(frame.Payload) > 4*len(stream)+4096 {
				t.Fatalf("a payload of %d bytes takes %d", len(frame.Payload), cap(frame.Payload))
			}
			checkFields(t, frame)
			if err := frame.Send(&again); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func checkFields(t *testing.T, frame hmp.Frame) {
	t.Helper()
	if size, err := frame.Size(); (err == nil) != bytes.HasPrefix(frame.Payload, hmp.ResizeFrame(size).Payload) {
		t.Fatalf("%q has the size %v, %v", frame.Payload, size, err)
	}
	if code, err := frame.ExitCode(); (err == nil) != bytes.HasPrefix(frame.Payload, hmp.ExitFrame(code).Payload) {
		t.Fatalf("%q has the code %v, %v", frame.Payload, code, err)
	}
}
