package sampler

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/google/pprof/profile"
)

// A Profile sums samples by thread and stack, and writes them for "go tool pprof":
//
//	p := sampler.Profile{Delay: buffer.Config().Delay}
//	buffer.Drain(p.Add)
//	_, err := p.WriteTo(file)
//
// The zero value is empty, and a nil Profile stays so. A Profile is not safe for concurrent use.
type Profile struct {
	// Delay is the time that each sample stands for. The default is 10 ms.
	Delay time.Duration
	// Symbolize names a frame given to [Thread.Write]. A frame that it leaves without a Function,
	// or any if Symbolize is nil, is shown as its address.
	Symbolize func(ip uintptr) Frame

	stacks []countedSample
	index  map[string]int // into stacks
	key    []byte         // reused
}

type countedSample struct {
	Sample
	count int64
}

// Add counts s. It keeps no reference to s.Frames.
func (p *Profile) Add(s Sample) {
	if p == nil {
		return
	}
	p.key = strconv.AppendBool(binary.AppendVarint(p.key[:0], int64(s.Thread)), s.Go)
	p.key = appendKey(p.key, s.Frames)
	i, ok := p.index[string(p.key)]
	if !ok {
		if p.index == nil {
			p.index = make(map[string]int)
		}
		s.Frames = slices.Clone(s.Frames)
		i, p.stacks = len(p.stacks), append(p.stacks, countedSample{Sample: s})
		p.index[string(p.key)] = i
	}
	p.stacks[i].count++
}

// WriteTo writes the profile in the gzipped pprof format. Each sample has its thread as the label "thread".
func (p *Profile) WriteTo(w io.Writer) (int64, error) {
	if p == nil {
		p = new(Profile)
	}
	wall := &profile.ValueType{Type: "wall", Unit: "nanoseconds"}
	b := newPprofBuilder(&profile.ValueType{Type: "samples", Unit: "count"}, wall)
	b.PeriodType, b.Period = wall, int64(cmp.Or(max(p.Delay, 0), defaultDelay))
	guest := make(map[uintptr]Frame)
	for _, s := range p.stacks {
		labels := map[string][]string{"thread": {strconv.Itoa(s.Thread)}}
		b.add(p.frames(s.Sample, guest), s.count, s.count*b.Period).Label = labels
	}
	return b.writeTo(w)
}

func (p *Profile) frames(s Sample, guest map[uintptr]Frame) []Frame {
	if s.Go {
		return goFrames(s.Frames)
	}
	frames := make([]Frame, len(s.Frames))
	for i, ip := range s.Frames {
		f, ok := guest[ip]
		if !ok {
			if p.Symbolize != nil {
				f = p.Symbolize(ip)
			}
			f.Function = cmp.Or(f.Function, fmt.Sprintf("%#x", ip))
			guest[ip] = f
		}
		frames[i] = f
	}
	return frames
}
