package catalog

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func (im *image) read() runtimes.Reading {
	target := im.target()
	return target.Runtime.Reader().Read(target)
}

func has(r runtimes.Reading, m *schema.Metric) bool {
	_, found := r.Sum(m)
	return found
}

func TestRecordedProcesses(t *testing.T) {
	for _, name := range []string{"cpython", "ruby", "jvm", "node"} {
		im := load(t, name)
		im.installLibrary(t)
		r := im.read()
		fixture.Check(t, r.Problem)
		fixture.Golden(t, "testdata/"+name+".txt", []byte(summary(im.target(), r)))
	}
}

func summary(target *runtimes.Target, r runtimes.Reading) string {
	lines := []string{fmt.Sprintln("version", target.Version(&r)), fmt.Sprintln("committed", r.Committed)}
	for _, v := range r.Values {
		attrs, value := attribute.NewSet(v.Attrs...), strconv.FormatFloat(v.Value, 'f', -1, 64)
		lines = append(lines, fmt.Sprintf("%s{%s} %s\n", v.Metric.Name, attrs.Encoded(attribute.DefaultEncoder()), value))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func TestYJITExcludesOtherCode(t *testing.T) {
	im := load(t, "ruby")
	im.installLibrary(t)
	const other = 1 << 20
	code := mappings.Mapping{Range: mappings.Range{Start: other, End: 2 * other}, Executable: true, Backing: mappings.Anonymous}
	im.Mappings, im.Code.ReadOnly = slices.Insert(im.Mappings, 0, code), im.Code.ReadOnly+other
	r := im.read()
	used, _ := r.Sum(schema.JITUsage)
	codeSize, _ := strconv.Atoi(im.Printed[0])
	metadata, _ := strconv.Atoi(im.Printed[1])
	fixture.Equal(t, "usage and committed", []int{int(used), int(r.Committed)}, []int{codeSize + metadata, codeSize + other})
}

func TestALibraryThatComesBack(t *testing.T) {
	for name, metric := range map[string]*schema.Metric{"ruby": schema.Compilations, "jvm": schema.JITFull} {
		im := load(t, name)
		target := im.target()
		reader := target.Runtime.Reader()
		without := reader.Read(target)
		fixture.Contains(t, fmt.Sprint(without.Problem), "removed or replaced", "restart the process")
		fixture.Equal(t, metric.Name+" without the library", has(without, metric), false)

		im.installLibrary(t)
		fixture.Equal(t, metric.Name+" of another process of that build", has(im.read(), metric), true)
		again := reader.Read(target)
		fixture.Check(t, again.Problem)
		fixture.Equal(t, metric.Name+" of the same process", has(again, metric), true)
	}
}

func TestAFailedWalkOfTheCodeCacheIsRetriedAndReported(t *testing.T) {
	im := load(t, "jvm")
	im.installLibrary(t)
	heap := slices.IndexFunc(im.Mappings, func(m mappings.Mapping) bool { return m.Executable && m.Writable })
	header := im.Memory[int64(im.Mappings[heap].Start)]
	synctest.Test(t, func(t *testing.T) {
		target, intact := im.target(), *header
		reader := target.Runtime.Reader()
		r := reader.Read(target)
		copy(header[:], bytes.Repeat([]byte{0xff}, blockSize))
		for range 12 { // An idle JVM is walked at every twelfth sample.
			time.Sleep(time.Second)
			r = reader.Read(target)
		}
		fixture.Equal(t, "has usage, and is to be retried", []bool{has(r, schema.JITUsage), r.IsStale}, []bool{false, true})
		fixture.Contains(t, fmt.Sprint(r.Problem), "the JVM's code cache cannot be read")

		*header = intact
		r = reader.Read(target)
		fixture.Check(t, r.Problem)
		fixture.Equal(t, "has usage again", has(r, schema.JITUsage), true)
	})
}

// erase overwrites a name wherever it is in sparse memory.
func (b blocks) erase(name string) {
	for start := range b {
		window := make([]byte, blockSize+len(name)-1)
		_, _ = b.ReadAt(window, start)
		if i := bytes.Index(window, []byte(name)); i >= 0 {
			b[start][i] = '?'
		}
	}
}

func TestAdviceForRuby(t *testing.T) {
	im := load(t, "ruby")
	im.Library.erase("COUNTERS")
	im.installLibrary(t)
	fixture.Contains(t, fmt.Sprint(im.read().Problem), "use a build that is not stripped")

	im.Memory.erase("rb_yjit_enabled_p")
	r := im.read()
	fixture.Check(t, r.Problem)
	fixture.Contains(t, r.Hint, "built without YJIT")
}

func TestDamagedMemory(t *testing.T) {
	for _, name := range []string{"cpython", "ruby", "jvm"} {
		t.Run(name, func(t *testing.T) {
			im := load(t, name)
			im.installLibrary(t)
			im.read() // What is cached for the build comes from undamaged memory, and is not read again.
			target := im.target()
			used := blocks{}
			target.Image = recorder{used, im.Memory}
			target.Runtime.Reader().Read(target)
			addresses := slices.Sorted(maps.Keys(used))

			random, rejections := rand.New(rand.NewPCG(1, 2)), 0
			for range 40 {
				im.Memory = maps.Clone(used)
				for range 1 + random.IntN(64) {
					at := addresses[random.IntN(len(addresses))]
					im.Memory[at] = new(*used[at])
					im.Memory[at][random.IntN(blockSize)] = byte(random.Uint32())
				}
				r := im.read()
				sum, found := r.Sum(schema.JITUsage)
				if !found {
					rejections++
				} else if r.Source == "executors" && int64(sum) != r.Committed {
					t.Fatalf("the parts are %v bytes, and the mappings %d", sum, r.Committed)
				}
				if slices.ContainsFunc(r.Values, func(v runtimes.Value) bool { return v.Value < 0 }) {
					t.Fatalf("a value is negative: %v", r.Values)
				}
			}
			if rejections == 0 {
				t.Error("no damage was noticed")
			}
		})
	}
}
