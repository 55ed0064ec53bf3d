package goroutine

import (
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/spin"
)

// A label's value is a span's key, and then perhaps its base. All of it is in hex.
//
// A key is a track followed by a serial number. A track is the spans that one goroutine has started inside one
// another, and their serial numbers rise. It is named by a hash of that goroutine and a random number, so a label
// that was copied from another process matches nothing. A base is the key of the span that the goroutine worked
// under before the track. With these, a goroutine whose span was ended elsewhere finds the span around it, though
// nothing is left of the ended one.
const (
	ownerLength = 8
	trackLength = ownerLength + 8
	keyLength   = trackLength + 16
)

// A tableEntry is a span's place in the table of open spans.
type tableEntry struct {
	label string
	key   string // the start of the label
	older atomic.Pointer[Span]
	newer *Span // guarded by the bucket's lock
}

// A bucket lists the open spans of some tracks, newest first. Readers take no lock.
type bucket struct {
	writing spin.Lock
	serial  uint64
	newest  atomic.Pointer[Span]
}

var (
	buckets    [1 << 12]bucket
	bucketSeed = maphash.MakeSeed()
)

func bucketOf(track string) *bucket {
	return &buckets[maphash.String(bucketSeed, track)%uint64(len(buckets))]
}

// insert gives s its label, and adds it to the table. Its goroutine has worked under current so far, which may be nil.
func insert(s, current *Span) {
	label := make([]byte, 0, 2*keyLength)
	if s.outer != nil {
		label = append(label, s.outer.key[:trackLength]...)
	} else {
		label = appendHex(label, ownerHash(s.owner)|uint64(rand.Uint32()))
	}
	b := bucketOf(string(label))
	b.writing.Lock()
	defer b.writing.Unlock()
	b.serial++
	s.label = string(append(appendHex(label, b.serial), s.base(current)...))
	s.key = s.label[:keyLength]
	if older := b.newest.Load(); older != nil {
		older.newer = s
		s.older.Store(older)
	}
	b.newest.Store(s)
}

// base returns the key to fall back on when the whole track of s has ended.
func (s *Span) base(current *Span) string {
	if current == nil {
		return ""
	}
	inherited := current.label[keyLength:]
	switch {
	case current.owner != s.owner:
		return current.key
	case current == s.outer, inherited != "":
		return inherited
	case current.context.TraceID() != s.context.TraceID():
		return "" // It may be a dispatcher's earlier job, and no span is better than the wrong one.
	}
	return current.key // its track is full
}

// ownerHash returns the upper half of a track.
func ownerHash(goroutine uintptr) uint64 {
	return maphash.Comparable(bucketSeed, goroutine) << 32
}

func appendHex(to []byte, n uint64) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], n)
	return hex.AppendEncode(to, raw[:])
}

// remove takes s out of the table. It still leads to the older spans, for a reader that is passing through it.
func remove(s *Span) {
	b := bucketOf(s.key[:trackLength])
	b.writing.Lock()
	defer b.writing.Unlock()
	older := s.older.Load()
	if older != nil {
		older.newer = s.newer
	}
	if s.newer != nil {
		s.newer.older.Store(older)
	} else {
		b.newest.Store(older)
	}
	s.newer = nil
}

// lookUp returns the open span that a label of the calling goroutine stands for, or nil.
func lookUp(label string) *Span {
	if len(label) != keyLength && len(label) != 2*keyLength {
		return nil
	}
	key, base := label[:keyLength], label[keyLength:]
	s := newestUpTo(key)
	if s != nil && s.key == key {
		return s
	}
	// Only the track's own goroutine falls back on an outer span. Any other
	// has inherited the label, and has outlived the work that it was started for.
	var own [trackLength]byte
	if string(appendHex(own[:0], ownerHash(id()))[:ownerLength]) != key[:ownerLength] {
		return nil
	}
	if s != nil {
		return s
	}
	return lookUp(base)
}

// newestUpTo returns the open span with the given key, or else the nearest one before it on its track, or nil.
func newestUpTo(key string) *Span {
	track := key[:trackLength]
	for s := bucketOf(track).newest.Load(); s != nil; s = s.older.Load() {
		if s.key[:trackLength] == track && s.key <= key {
			return s
		}
	}
	return nil
}
