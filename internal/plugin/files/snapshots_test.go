package files

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

func TestProcessWithNoNewProfileExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Snapshots
		add := func(pid int, bytes int64) {
			s.Add(&vernier.Profile{PID: pid, Start: time.Now(), Threads: []vernier.Thread{{Samples: []vernier.Site{{Weight: bytes}}}}})
		}
		add(1, 10)
		add(2, 20)
		time.Sleep(40 * time.Minute)
		add(2, 25)
		time.Sleep(40 * time.Minute)
		s.Expire()
		fixture.Equal(t, "sites", slices.Collect(s.Sites()), []vernier.Site{{Weight: 25}})
	})
}
