// Package gowaits receives the lock waits of the Go programs that "otelstats run" has started. See package summary.
package gowaits

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
)

const (
	// maxMessage is well above what the limits of a message allow.
	maxMessage = 64 << 20
	// maxLasting bounds the locks in [Result.Lasting].
	maxLasting = 256
	// exitTime is how long a process may outlive its connection before that counts as broken.
	exitTime = time.Second
)

// A Gatherer sums the messages that reach its socket, and exports the metrics of processes without a meter provider.
type Gatherer struct {
	start    time.Time
	listener *net.UnixListener
	recorder *waitotel.Metrics
	losses   *metrics.Losses
	finish   context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex
	result Result
	peers  []*peer
	// ended represents the processes without a meter provider that have ended. It is nil if none has.
	ended *summary.Message
}

// A peer is a process that has sent a message.
type peer struct {
	pid        int
	last       summary.Message
	inProgress summary.InProgress
	updated    time.Time // when inProgress arrived
}

// A Result is all that the processes have reported.
type Result struct {
	Connected    bool // At least one has reported.
	Instrumented bool // At least one of those is an instrumented build.
	// Unfinished counts the processes whose final message has not come.
	Unfinished int
	Totals     summary.Totals
	Endpoints  summary.Endpoints
	// Lasting has the waits that were in progress when their processes' connections ended.
	Lasting []summary.Lasting
	// Omitted counts the groups of waiters that did not fit into Lasting.
	Omitted int
}

// Start makes the socket, and starts to read from it. The caller must call [Gatherer.Finish].
func Start(recorder *waitotel.Metrics, losses *metrics.Losses) (*Gatherer, error) {
	listener, err := listen(os.TempDir())
	if err != nil { // The directory may be full, or its path too long for a socket.
		if listener, _ = listen("/tmp"); listener == nil {
			return nil, fmt.Errorf("making a socket for a Go program's lock waits: %w", err)
		}
	}
	ctx, finish := context.WithCancel(context.Background())
	g := &Gatherer{
		start: time.Now(), listener: listener, recorder: recorder, losses: losses, finish: finish,
		result: Result{Endpoints: make(summary.Endpoints)},
	}
	g.running.Go(func() { g.accept(ctx) })
	return g, nil
}

// listen creates a socket in a new directory, which only this user can access.
func listen(parent string) (listener *net.UnixListener, err error) {
	if parent, err = filepath.Abs(parent); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "otelstats-")
	if err != nil {
		return nil, err
	}
	if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "waits")}); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return listener, nil
}

// Variable returns the environment variable, as NAME=value, that makes a program send its waits.
func (g *Gatherer) Variable() string {
	return summary.SocketVariable + "=" + g.listener.Addr().String()
}

// accept returns once ctx has ended, and no connection is left to accept.
func (g *Gatherer) accept(ctx context.Context) {
	context.AfterFunc(ctx, func() { _ = g.listener.SetDeadline(time.Now()) })
	for {
		conn, err := g.listener.AcceptUnix()
		switch {
		case err == nil:
			g.running.Go(func() { g.read(ctx, conn) })
		case !errors.Is(err, os.ErrDeadlineExceeded):
			g.losses.Error("lockwait", "disconnected", fmt.Errorf("accepting a Go program's lock waits: %w", err))
			if !sleep(ctx, time.Second) {
				return
			}
		case hasBacklog(g.listener):
			_ = g.listener.SetDeadline(time.Now().Add(10 * time.Millisecond))
		default:
			return
		}
	}
}

// sleep reports whether the time has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// read receives one process's messages. Once ctx ends, it reads only those that have already been sent.
func (g *Gatherer) read(ctx context.Context, conn *net.UnixConn) {
	stop := context.AfterFunc(ctx, func() { _ = conn.CloseRead() })
	p, limited := &peer{pid: peerPID(conn)}, &io.LimitedReader{R: conn}
	var err error
	for decoder := json.NewDecoder(limited); err == nil; {
		var m summary.Message
		limited.N = maxMessage
		if err = decoder.Decode(&m); err == nil {
			g.add(p, m)
		}
	}
	stop()
	_ = conn.Close() // Nothing was written.

	isUnfinished := g.remove(p)
	switch {
	case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		g.losses.Error("lockwait", "unreadable", fmt.Errorf("reading the lock waits of process %d: %w", p.pid, err))
	case isUnfinished && sleep(ctx, exitTime) && g.runsUnconnected(p.pid):
		g.losses.Error("lockwait", "disconnected", fmt.Errorf(
			"process %d has closed its connection to otelstats run, so its lock waits are no longer measured", p.pid))
	}
}

// runsUnconnected is false for a process that has ended, or has connected again after exec.
func (g *Gatherer) runsUnconnected(pid int) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	g.mu.Lock()
	defer g.mu.Unlock()
	return !errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(g.peers, func(p *peer) bool { return p.pid == pid })
}

func (g *Gatherer) add(p *peer, m summary.Message) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Contains(g.peers, p) {
		g.peers = append(g.peers, p)
	}
	g.result.Connected = true
	g.result.Instrumented = g.result.Instrumented || m.Instrumented
	for _, l := range slices.DeleteFunc(m.Locks, func(l *summary.Lock) bool { return l == nil }) {
		g.result.Totals.Add(l)
		if !m.HasMeters {
			g.export(l)
		}
	}
	g.result.Endpoints.Add(m.Endpoints)
	if m.InProgress != nil {
		p.inProgress, p.updated = *m.InProgress, time.Now()
	}
	m.Locks, m.Endpoints, m.InProgress = nil, nil, nil
	p.last = m
}

func (g *Gatherer) export(l *summary.Lock) {
	series := g.recorder.GaugedSeriesOf(l.Lock)
	for class, sum := range l.Buckets() {
		series.CountMany(class, sum)
	}
	for _, holder := range l.Holders {
		series.AddHolderTime(holder.Function, holder.Time)
	}
}

// remove records the end of a connection, and reports whether the final message is missing.
func (g *Gatherer) remove(p *peer) (isUnfinished bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.peers, p)
	if i < 0 {
		return false
	}
	g.peers = slices.Delete(g.peers, i, i+1)
	kept := p.inProgress.Lasting[:min(len(p.inProgress.Lasting), maxLasting-len(g.result.Lasting))]
	for _, l := range kept {
		for i := range l.Waiters {
			l.Waiters[i].Waited += time.Since(p.updated)
		}
	}
	g.result.Lasting = append(g.result.Lasting, kept...)
	g.result.Omitted += p.inProgress.Omitted + len(p.inProgress.Lasting) - len(kept)

	if !p.last.IsFinal {
		g.result.Unfinished++
		g.recorder.ResetGauges() // The process may still have waiters.
	} else if !p.last.HasMeters && (g.ended == nil || p.last.Instrumented) {
		g.ended = &p.last
	}
	return !p.last.IsFinal
}

// Observe is a [metrics.Source] for the processes without a meter provider.
func (g *Gatherer) Observe(ps *metrics.Points) {
	g.mu.Lock()
	defer g.mu.Unlock()
	hasAny, isInstrumented := g.ended != nil, g.ended != nil && g.ended.Instrumented
	for _, p := range g.peers {
		if p.last.HasMeters {
			continue
		}
		hasAny, isInstrumented = true, isInstrumented || p.last.Instrumented
		if p.last.IsFinal {
			continue
		}
		for _, q := range p.inProgress.Queues {
			q.Oldest += time.Since(p.updated)
			g.recorder.ObserveQueue(ps, q.Lock, q.Queue)
		}
	}
	if hasAny {
		waitotel.ObserveInstrumented(ps, isInstrumented)
	}
	if hasAny || !g.result.Connected { // A program with a meter provider has its own, perhaps in the same series.
		waitotel.ObserveStart(ps, g.start)
	}
	g.recorder.Observe(ps)
}

// Finish reads the messages that have already been sent, and removes the socket.
func (g *Gatherer) Finish() (*Result, error) {
	path := g.listener.Addr().String()
	wasRemoved := os.Remove(path) != nil
	g.finish()
	g.running.Wait()
	if wasRemoved {
		g.losses.Error("lockwait", "disconnected",
			fmt.Errorf("%s was removed, so the lock waits of any Go program that started after that are missing", path))
	}
	return &g.result, errors.Join(g.listener.Close(), os.RemoveAll(filepath.Dir(path)))
}
