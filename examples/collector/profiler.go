package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/otelstatsgo/otelstats-go/sampler"
)

// A profiler samples the wasm guest's stacks. A frame is the index of its function.
type profiler struct {
	samples *sampler.Buffer
	profile sampler.Profile
}

func newProfiler(threads int) (*profiler, error) {
	config := sampler.Config{Name: "wasm", Threads: threads, Size: 4096, Delay: 200 * time.Microsecond}
	samples, err := sampler.NewBuffer(config)
	if err != nil {
		return nil, err
	}
	name := func(index uintptr) sampler.Frame { return sampler.Frame{Function: fmt.Sprintf("rule_%d", index)} }
	return &profiler{samples, sampler.Profile{Delay: samples.Config().Delay, Symbolize: name}}, nil
}

// A guestThread is one worker's state while it runs the guest.
type guestThread struct {
	*sampler.Thread
	due    time.Time
	frames []uintptr
}

type threadKey struct{}

func (p *profiler) onThread(ctx context.Context, worker int) context.Context {
	return context.WithValue(ctx, threadKey{}, &guestThread{Thread: p.samples.Thread(worker)})
}

// NewFunctionListener has wazero call sample whenever the guest enters a function.
func (p *profiler) NewFunctionListener(api.FunctionDefinition) experimental.FunctionListener {
	return experimental.FunctionListenerFunc(p.sample)
}

func (p *profiler) sample(
	ctx context.Context, _ api.Module, _ api.FunctionDefinition, _ []uint64, stack experimental.StackIterator,
) {
	t, now := ctx.Value(threadKey{}).(*guestThread), time.Now()
	if now.Before(t.due) {
		return
	}
	t.due, t.frames = now.Add(p.samples.Config().Delay), t.frames[:0]
	for stack.Next() {
		t.frames = append(t.frames, uintptr(stack.Function().Definition().Index()))
	}
	t.Write(t.frames) // if there is no room, the drop is counted
}

func (p *profiler) drain(context.Context) error {
	p.samples.Drain(p.profile.Add)
	return nil
}

func (p *profiler) writeProfile(path string) error {
	p.samples.Drain(p.profile.Add)
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = p.profile.WriteTo(f)
	return errors.Join(err, f.Close())
}
