package gowaits

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestHookedGaugeDescribesTheProcessesWithoutMeters(t *testing.T) {
	for name, c := range map[string]struct {
		processes [][]summary.Message
		want      []int64
	}{
		"one of two has meters": {
			[][]summary.Message{{{Instrumented: true, IsFinal: true}}, {{HasMeters: true, IsFinal: true}}}, []int64{1},
		},
		"only the one with meters is instrumented": {
			[][]summary.Message{{{Instrumented: true, HasMeters: true, IsFinal: true}}, {{IsFinal: true}}}, []int64{0},
		},
		"meters come late":      {[][]summary.Message{{{Instrumented: true}, {HasMeters: true, IsFinal: true}}}, nil},
		"the connection breaks": {[][]summary.Message{{{Instrumented: true}}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			g, err := Start(waitotel.NewMetrics(nil), new(metrics.Losses))
			fixture.Check(t, err)
			for _, messages := range c.processes {
				encoder := json.NewEncoder(dial(t, g))
				for _, m := range messages {
					fixture.Check(t, encoder.Encode(m))
				}
			}
			_, err = g.Finish()
			fixture.Check(t, err)

			var points metrics.Points
			g.Observe(&points)
			var got []int64
			for p := range points.All() {
				if p.Metric == schema.Hooked {
					got = append(got, p.Int)
				}
			}
			fixture.Equal(t, "otelstats.hooked", got, c.want)
		})
	}
}

func dial(t *testing.T, g *Gatherer) net.Conn {
	_, path, _ := strings.Cut(g.Variable(), "=")
	conn, err := net.Dial("unix", path)
	fixture.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestTheSocketIsPrivateAndBadInputIsReported(t *testing.T) {
	long := filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	fixture.Check(t, os.Mkdir(long, 0o700))
	t.Setenv("TMPDIR", long)
	var reported error
	g, err := Start(waitotel.NewMetrics(nil), &metrics.Losses{Handle: func(err error) { reported = err }})
	fixture.Check(t, err)
	conn := dial(t, g)
	dir := filepath.Dir(conn.RemoteAddr().String())
	info, err := os.Stat(dir)
	fixture.Check(t, err)
	fixture.Equal(t, "permissions", info.Mode().Perm(), 0o700)

	_, err = conn.Write([]byte(`{"Locks": [null]} nonsense`))
	fixture.Check(t, err)
	result, err := g.Finish()
	fixture.Check(t, err)
	fixture.Equal(t, "unfinished", result.Unfinished, 1)
	fixture.Contains(t, reported.Error(), "invalid character")
	_, err = os.Stat(dir)
	fixture.Equal(t, "removed", os.IsNotExist(err), true)
}
