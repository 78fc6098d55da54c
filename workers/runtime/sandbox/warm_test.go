//go:build linux

package sandbox

import (
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func actorSpec(folder, image string) Spec {
	return Spec{
		Folder: folder, DataDir: folder + "/data", Root: image, RootIsImage: true, Dir: "/data", Env: []string{"SECRET=" + folder},
		Mounts: []Mount{{Host: folder + "/data", Path: "/data", Writable: true, Own: true}},
	}
}

func TestWhichSpecsShareAWarmSandbox(t *testing.T) {
	r, image := newRuntime(Settings{}), t.TempDir()
	first, err := r.warmKeyOf(actorSpec("/actors/a", image))
	equal(t, "error", err, nil)
	for name, c := range map[string]struct {
		change func(*Spec)
		shares bool
	}{
		"another actor":            {func(*Spec) {}, true},
		"a limit on CPU":           {func(s *Spec) { s.Limits = &v1.Limits{Cpu: "1"} }, true},
		"a limit on memory":        {func(s *Spec) { s.Limits = &v1.Limits{Memory: "1Gi"} }, false},
		"another image":            {func(s *Spec) { s.Root = t.TempDir() }, false},
		"another user":             {func(s *Spec) { s.User = "app" }, false},
		"outbound access":          {func(s *Spec) { s.Outbound = &v1.Outbound{Internet: true} }, false},
		"a terminal":               {func(s *Spec) { s.Terminal = true }, false},
		"a root that may change":   {func(s *Spec) { s.RootIsImage = false }, false},
		"a directory below /data":  {func(s *Spec) { s.Dir = "/data/sub" }, false},
		"a volume outside its own": {func(s *Spec) { s.Mounts[0].Host = image }, false},
	} {
		spec := actorSpec("/actors/b", image)
		c.change(&spec)
		key, err := r.warmKeyOf(spec)
		equal(t, "error", err, nil)
		equal(t, name, spec.fitsWarm() && key == first, c.shares)
	}
	equal(t, "variables of a warm sandbox", len(actorSpec("/actors/a", image).blank("/warm").Env), 0)
}

func TestOneKeyGetsHalfOfThePool(t *testing.T) {
	var pool warmPool
	var taken warmKey
	for _, key := range []warmKey{"a", "a", "a", "b", "c", "d"} {
		if pool.hasRoom(key, 4) {
			pool.slots = append(pool.slots, &slot{key: key})
			taken += key
		}
	}
	equal(t, "slots", taken, "aabc")
}
