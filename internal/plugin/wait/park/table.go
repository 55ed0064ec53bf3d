package park

// TableSize is the number of locks in a Table.
const TableSize = 1 << tableBits

const tableBits = 8

// A Table has locks for values that have none of their own. Values share
// locks, so the holder of one must not take another lock of the same Table.
type Table [TableSize]padded

type padded struct {
	lock Lock
	_    [48]byte // keeps the next lock off this one's cache line
}

// NewTable must be called during package initialization.
func NewTable() *Table {
	t := new(Table)
	for i := range t {
		t[i].lock.Init()
	}
	return t
}

// For returns the lock for a value, given its address or another number that identifies it.
func (t *Table) For(key uintptr) *Lock { return t.At(Index(key)) }

// At returns the lock with the given index.
func (t *Table) At(index int) *Lock { return &t[index].lock }

// Index returns the index of a key's lock in any Table.
func Index(key uintptr) int { return int(Spread(uint64(key), tableBits)) }

// Spread maps keys evenly onto numbers of the given size, by Fibonacci hashing.
func Spread(key uint64, bits int) uint64 {
	return key * 0x9e3779b97f4a7c15 >> (64 - bits)
}
