package pystats

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
)

// A builder gathers the statistics of one dump.
type builder struct {
	Stats
	// These are by index in histogramKeys.
	histograms [4]*Histogram
	buckets    [4]uint32 // those seen
}

// set takes one line of a dump, and ignores an unknown label. The label may follow a log prefix.
func (b *builder) set(label, value []byte) error {
	if n := len(label); n > 0 && label[n-1] == ']' {
		return b.setBucket(label[:n-1], value)
	}
	for _, key := range counterKeys {
		if !labelled(label, key) {
			continue
		}
		if _, twice := b.Counters[key]; twice {
			return repeated(key)
		}
		n, err := parseCount(key, value)
		b.setCounter(key, n)
		return err
	}
	return nil
}

func (b *builder) setBucket(label, value []byte) error {
	open := len(label) - 1
	for open >= 0 && label[open] != '[' {
		open--
	}
	for k, key := range histogramKeys {
		if open < 0 || !labelled(label[:open], key) {
			continue
		}
		bound, err := parseCount(key, label[open+1:])
		i := bits.TrailingZeros64(uint64(bound))
		if err != nil || i >= len(Histogram{}) || bound != 1<<i {
			return fmt.Errorf("%s has the bucket %.24q, which is no power of two up to 2^31", key, label[open+1:])
		}
		if b.buckets[k]&(1<<i) != 0 {
			return repeated(key)
		}
		if b.buckets[k] |= 1 << i; b.histograms[k] == nil {
			b.histograms[k] = b.histogram(key)
		}
		b.histograms[k][i], err = parseCount(key, value)
		return err
	}
	return nil
}

// check looks for contradictions in a dump that has ended.
func (b *builder) check() error {
	if total, ok := b.Counters[Total]; ok && b.parts() > total {
		return fmt.Errorf("the JIT sizes add up to %d, more than their total of %d", b.parts(), total)
	}
	return nil
}

// labelled reports whether label is key, perhaps after a prefix. No other label ends in one of our keys.
func labelled(label []byte, key Key) bool {
	at := len(label) - len(key)
	return at >= 0 && label[at] == key[0] && string(label[at:]) == string(key)
}

func repeated(key Key) error {
	return fmt.Errorf("%s appears twice; two processes may have written to one log at once", key)
}

func parseCount(key Key, value []byte) (n int64, err error) {
	value = bytes.TrimSpace(value)
	for _, c := range value {
		if c -= '0'; c > 9 {
			return 0, fmt.Errorf("%s is %.24q, which is no count", key, value)
		} else if n > (math.MaxInt64-9)/10 {
			return 0, fmt.Errorf("%s is %.24q, which is too large", key, value)
		}
		n = 10*n + int64(c)
	}
	if len(value) == 0 {
		return 0, fmt.Errorf("%s has no value", key)
	}
	return n, nil
}
