//go:build bench

package instrumented

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/otelstatsgo/otelstats-go/benchmarks/load"
)

// A nullDriver does nothing, so that the pool is all of a query. With yield, a query lets other goroutines run.
type nullDriver struct {
	driver.Conn
	yield bool
}

func (d nullDriver) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (nullDriver) Driver() driver.Driver                          { return nil }
func (nullDriver) Close() error                                   { return nil }

func (d nullDriver) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	if d.yield {
		runtime.Gosched()
	}
	return driver.ResultNoRows, nil
}

// query shares b.N queries among goroutines.
func query(b *testing.B, sdk load.SDK, limit, goroutines int) {
	db := sql.OpenDB(nullDriver{yield: goroutines > 1})
	defer db.Close()
	db.SetMaxOpenConns(limit)
	db.SetMaxIdleConns(max(limit, 1))
	defer sdk.ReportCPU(b)()
	var all sync.WaitGroup
	for g := range goroutines {
		all.Go(func() {
			for i := g; i < b.N; i += goroutines {
				if _, err := db.ExecContext(context.Background(), ""); err != nil {
					b.Error(err)
				}
			}
		})
	}
	all.Wait()
}

func BenchmarkPools(b *testing.B) {
	sdk := load.Start(b)
	run(b, "query,unlimited", func(b *testing.B) { query(b, sdk, 0, 1) })
	run(b, "query,free", func(b *testing.B) { query(b, sdk, 10, 1) })
	for _, processors := range []int{2, 64} {
		run(b, fmt.Sprint("query,contended,procs:", processors), func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
			query(b, sdk, 10, 1000)
		})
	}
	run(b, "semaphore,new", func(b *testing.B) {
		for b.Loop() {
			s := semaphore.NewWeighted(1)
			_ = s.Acquire(context.Background(), 1) // It is free.
			s.Release(1)
		}
	})
}
