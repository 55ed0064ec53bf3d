package pystats

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
)

// A builder accumulates the statistics of one dump.
type builder struct {
	Stats
	buckets [4]uint32 // for each of histogramKeys, a bit for each bucket that has been seen
}

// set records one line of a dump, and ignores an unknown label. The label may follow a log prefix.
func (b *builder) set(label, value []byte) error {
	if bucket, ok := bytes.CutSuffix(label, []byte("]")); ok {
		return b.setBucket(bucket, value)
	}
	for _, key := range counterKeys {
		if !hasLabel(label, key) {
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
	open := bytes.LastIndexByte(label, '[')
	for k, key := range histogramKeys {
		if open < 0 || !hasLabel(label[:open], key) {
			continue
		}
		bound, err := parseCount(key, label[open+1:])
		i := bits.TrailingZeros64(uint64(bound))
		if err != nil || i >= len(Histogram{}) || bound != 1<<i {
			return fmt.Errorf("%s has the bucket %.24q, which is not a power of two up to 2^31", key, label[open+1:])
		}
		if b.buckets[k]&(1<<i) != 0 {
			return repeated(key)
		}
		b.buckets[k] |= 1 << i
		b.histogram(key)[i], err = parseCount(key, value)
		return err
	}
	return nil
}

// check returns an error if a complete dump contradicts itself.
func (b *builder) check() error {
	if total, ok := b.Counters[Total]; ok && b.parts() > total {
		return fmt.Errorf("the JIT sizes add up to %d, more than their total of %d", b.parts(), total)
	}
	return nil
}

// hasLabel reports whether label is key, perhaps after a prefix. No other label ends in one of our keys.
func hasLabel(label []byte, key Key) bool {
	return bytes.HasSuffix(label, []byte(key))
}

func repeated(key Key) error {
	return fmt.Errorf("%s appears twice; two processes may have written to one log at once", key)
}

func parseCount(key Key, value []byte) (int64, error) {
	value = bytes.TrimSpace(value)
	n, err := strconv.ParseUint(string(value), 10, 63)
	switch {
	case len(value) == 0:
		return 0, fmt.Errorf("%s has no value", key)
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s is %.24q, which is too large", key, value)
	case err != nil:
		return 0, fmt.Errorf("%s is %.24q, which is not a count", key, value)
	}
	return int64(n), nil
}
