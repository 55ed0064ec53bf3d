package goroutine

import (
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/spin"
)

// A label's value is a track followed by a serial number, both in hex.
//
// A track is the spans that one goroutine has started inside one another. It is random, so that a label
// which was copied from another process matches nothing. Serial numbers rise along a track. That lets a
// goroutine whose span was ended elsewhere find the span around it, with nothing left of the ended one.
const (
	trackLength = 16
	labelLength = trackLength + 16
)

// A tableEntry is a span's place in the table of open spans.
type tableEntry struct {
	label string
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

// insert gives s its label, and adds it to the table.
func insert(s *Span) {
	label := make([]byte, 0, labelLength)
	if s.outer != nil {
		label = append(label, s.outer.label[:trackLength]...)
	} else {
		label = appendHex(label, rand.Uint64())
	}
	b := bucketOf(string(label))
	b.writing.Lock()
	defer b.writing.Unlock()
	b.serial++
	s.label = string(appendHex(label, b.serial))
	if older := b.newest.Load(); older != nil {
		older.newer = s
		s.older.Store(older)
	}
	b.newest.Store(s)
}

func appendHex(to []byte, n uint64) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], n)
	return hex.AppendEncode(to, raw[:])
}

// remove takes s out of the table. It still leads to the older spans, for a reader that is passing through it.
func remove(s *Span) {
	b := bucketOf(s.label[:trackLength])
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
	if len(label) != labelLength {
		return nil
	}
	track := label[:trackLength]
	for s := bucketOf(track).newest.Load(); s != nil; s = s.older.Load() {
		if s.label[:trackLength] != track || s.label > label {
			continue
		}
		// Only the track's own goroutine falls back on an outer span. Any other
		// has inherited the label, and has outlived the work that it was started for.
		if s.label == label || s.owner == id() {
			return s
		}
		break
	}
	return nil
}
