package jvm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// The end-to-end tests compare real JVMs with their own tools. These are about bytes that no JVM would write.

// fileWith returns a file in which each counter has the given value.
func fileWith(t testing.TB, value int64) []byte {
	names := []string{"sun.ci.totalCompiles", "sun.ci.totalBailouts", "sun.ci.nmethodSize", "sun.ci.nmethodCodeSize", "java.ci.totalTime", "sun.os.hrt.frequency"}
	type entry struct {
		entryHeader
		Name  [28]byte
		Value int64
	}
	data, err := binary.Append(nil, binary.NativeEndian, prologue{
		Magic: [4]byte{0xca, 0xfe, 0xc0, 0xc0}, Major: 2, Accessible: 1, FirstEntry: 32, Entries: uint32(len(names)),
	})
	fixture.Check(t, err)
	for _, name := range names {
		e := entry{entryHeader: entryHeader{Length: 56, NameOffset: 20, Type: 'J', DataOffset: 48}, Value: value}
		copy(e.Name[:], name)
		data, err = binary.Append(data, binary.NativeEndian, e)
		fixture.Check(t, err)
	}
	return data
}

func TestCountersAreWholeOrAbsent(t *testing.T) {
	whole := fileWith(t, 7)
	got, _ := parseCounters(whole)
	fixture.Equal(t, "counters", got, counters{HasCompiler: true, Compiled: 7, Failed: 7, Seconds: 1, Bytes: 7, CodeBytes: 7})
	bad := [][]byte{fileWith(t, -1), fileWith(t, 0)}
	for length := range whole {
		bad = append(bad, whole[:length])
	}
	for _, data := range bad {
		if counters, ok := parseCounters(data); ok {
			t.Errorf("%d bytes gave %+v", len(data), counters)
		}
	}
}

func FuzzParseCounters(f *testing.F) {
	f.Add(fileWith(f, 7))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, _ := parseCounters(data); min(c.Compiled, c.Failed, c.Bytes, c.CodeBytes) < 0 || !(c.Seconds >= 0) {
			t.Errorf("got %+v", c)
		}
	})
}

var testLayout = layout{arrayData: 8, low: 0, high: 8, highBoundary: 16, segmentShift: 24, blockUsed: 4}

// oneHeap returns memory with a heap of 1,000 bytes in segments of 16, whose blocks are used, free, and used.
func oneHeap(secondLength uint64) []byte {
	const used = 1 << 32
	words := [32]uint64{0: 8, 1: 1, 2: 24, 3: 32, 4: 64, 5: 256, 6: 1064, 7: 4, 8: used | 2, 12: secondLength, 14: used | 3}
	data, _ := binary.Append(nil, binary.LittleEndian, words) // an array has a fixed size
	return data
}

func TestWalk(t *testing.T) {
	m := peek.NewMemory(bytes.NewReader(oneHeap(1)))
	fixture.Equal(t, "code cache", testLayout.measure(m), codeCache{Used: 5 * 16, Limit: 1000})
	fixture.Check(t, m.Err())

	m = peek.NewMemory(bytes.NewReader(oneHeap(100)))
	testLayout.measure(m)
	fixture.Equal(t, "a block past the end", m.Err(), peek.ErrUnknownLayout)
}

func TestOptionsMayFollowJar(t *testing.T) {
	for line, want := range map[string]string{
		"java -jar shop.jar s3cret":                             "shop.jar",
		"java -jar -Dspring.profiles.active=prod shop.jar":      "shop.jar",
		"java -jar -Dpassword=ab/s3cret -cp lib /opt/shop.jar":  "shop.jar",
		"java --enable-preview -jar -Xmx1g shop.jar -Da=s3cret": "shop.jar",
		"java -jar -Dpassword=ab/s3cret":                        "",
	} {
		name, _ := Runtime.ProgramIn(strings.Fields(line), "java")
		fixture.Equal(t, line, name, want)
	}
}

func TestSettings(t *testing.T) {
	variables := map[string]string{toolOptions: `-Xmx1g '-Dotel.service.name=a b' -Dsecret=1`}
	for line, want := range map[string]string{
		"java Main": "[OTEL_SERVICE_NAME=a b]",
		"java -cp x -Dotel.resource.attributes=k=v Main": "[OTEL_SERVICE_NAME=a b OTEL_RESOURCE_ATTRIBUTES=k=v]",
		"java -jar -Dotel.service.name=c app.jar":        "[OTEL_SERVICE_NAME=a b OTEL_SERVICE_NAME=c]",
		"java -jar app.jar -Dotel.service.name=c":        "[OTEL_SERVICE_NAME=a b]",
	} {
		fixture.Equal(t, line, fmt.Sprint(settings(strings.Fields(line), variables)), want)
	}
}
