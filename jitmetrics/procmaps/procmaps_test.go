package procmaps_test

import (
	"bytes"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/procmaps"
)

const listing = `55d0c0a00000-55d0c0c00000 r-xp 00000000 08:01 131 /usr/bin/python3.14
7f0000000000-7f0000002000 r-xp 00000000 00:00 0
7f0000010000-7f0000011000 r-xp 00000000 00:00 0 [anon:cpython:jit]
7ffd00000000-7ffd00002000 r-xp 00000000 00:00 0 [vdso]
`

func ExampleParse() {
	usage, err := procmaps.Parse(strings.NewReader(listing))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(usage.ReadOnly)
	// Output: 12288
}

func TestRealMaps(t *testing.T) {
	readOnly := func(u procmaps.Usage) int64 { return u.ReadOnly }
	for path, c := range map[string]struct {
		pick func(procmaps.Usage) int64
		want int64
	}{
		"maps/python314.maps":             {readOnly, 5849088},
		"maps/python314.smaps":            {readOnly, 5849088},
		"maps/python315.maps":             {readOnly, 2732032},
		"maps/python314-jit-off.maps":     {readOnly, 0},
		"maps/ruby-yjit.maps":             {readOnly, 3502080},
		"maps/node.maps":                  {procmaps.Usage.Total, 2457600},
		"maps/java.maps":                  {procmaps.Usage.Total, 7667712},
		"cpython/i-paired-with-maps/maps": {readOnly, 14495744},
	} {
		usage, err := procmaps.Parse(bytes.NewReader(fixture.Read(t, fixture.Path(t, path))))
		fixture.Check(t, err)
		fixture.Equal(t, path, c.pick(usage), c.want)
	}
}

func TestMappingsEqualThePairedDump(t *testing.T) {
	for _, d := range fixture.Dumps(t) {
		if d.Name == "i-paired-with-maps" {
			usage, err := procmaps.Parse(bytes.NewReader(fixture.Read(t, fixture.Path(t, "cpython/"+d.Name+"/maps"))))
			fixture.Check(t, err)
			fixture.Equal(t, "bytes", usage.ReadOnly, d.Bytes["total"]-d.Bytes["freed"])
			return
		}
	}
	t.Error("the paired dump is missing")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(listing))
	f.Fuzz(func(t *testing.T, data []byte) {
		if u, _ := procmaps.Parse(bytes.NewReader(data)); u.ReadOnly < 0 || u.Writable < 0 || u.Total() < 0 {
			t.Errorf("got %+v", u)
		}
	})
}
