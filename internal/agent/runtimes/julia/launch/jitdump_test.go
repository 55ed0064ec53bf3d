package launch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// smallDump has two functions, and a record of another kind between them.
func smallDump() []byte {
	put := func(to []byte, value any) []byte {
		to, _ = binary.Append(to, binary.NativeEndian, value)
		return to
	}
	dump := append(put(nil, []uint32{dumpMagic, 1, 40}), make([]byte, 28)...)
	for i, symbol := range []string{"julia_f_1", "julia_g_2"} {
		code := make([]byte, 100*(i+1))
		size := binary.Size(codeLoad{}) + len(symbol) + 1 + len(code)
		dump = put(dump, codeLoad{recordHeader: recordHeader{codeLoadID, uint32(size), 7}, CodeSize: uint64(len(code))})
		dump = append(append(append(dump, symbol...), 0), code...)
		dump = put(dump, recordHeader{ID: 2, Size: 16})
	}
	return dump
}

func TestADumpIsReadAsItGrows(t *testing.T) {
	dump := smallDump()
	var r dumpReader
	var got []string
	for size := range len(dump) + 1 {
		fixture.Check(t, r.read(bytes.NewReader(dump), int64(size), func(f function) { got = append(got, fmt.Sprint(f)) }))
	}
	fixture.Equal(t, "functions", got, []string{"{julia_f_1 100 7 0}", "{julia_g_2 200 7 0}"})
}

func FuzzDump(f *testing.F) {
	f.Add(smallDump())
	f.Fuzz(func(t *testing.T, dump []byte) {
		var r dumpReader
		var total int64
		_ = r.read(bytes.NewReader(dump), int64(len(dump)), func(f function) { total += f.size })
		if total > int64(len(dump)) || r.offset > int64(len(dump)) {
			t.Errorf("%d bytes gave %d of code, and the offset %d", len(dump), total, r.offset)
		}
	})
}

func TestAPartlyWrittenRecordIsIgnored(t *testing.T) {
	fixture.Equal(t, "whole", parseRecord("sequence 02\njit_bytes 0010\nnews 3\nsequence_again 02\n\x00\x00")["jit_bytes"], 10)
	fixture.Equal(t, "torn", parseRecord("sequence 03\njit_bytes 0010\nsequence_again 02\n"), nil)
}
