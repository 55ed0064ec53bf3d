package catalog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"encoding/gob"
	"flag"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

var recordFrom = flag.String("record", "", "record the images anew from the runtimes in this `directory`")

// An image is the part of a real process that its reader uses.
type image struct {
	Executable string
	Mappings   mappings.List
	Code       mappings.Code
	Memory     blocks
	Library    blocks   // the file of the runtime, with the symbols that are not exported
	Printed    []string // the program's own values

	root string // stands for its directory in /proc
}

const blockSize = 32

// blocks is sparse memory, by address.
type blocks map[int64]*[blockSize]byte

func (b blocks) ReadAt(p []byte, at int64) (n int, _ error) {
	for n < len(p) {
		offset := (at + int64(n)) % blockSize
		block := b[at+int64(n)-offset]
		if block == nil {
			return n, io.EOF
		}
		n += copy(p[n:], block[offset:])
	}
	return n, nil
}

// keep copies a range, as far as it can be read.
func (b blocks) keep(from io.ReaderAt, at, size int64) {
	for start := at - at%blockSize; start < at+size; start += blockSize {
		block := new([blockSize]byte)
		if n, _ := from.ReadAt(block[:], start); n > 0 {
			b[start] = block
		}
	}
}

// runs returns the contiguous parts, by address.
func (b blocks) runs() map[int64][]byte {
	runs, start := make(map[int64][]byte), int64(0)
	for _, at := range slices.Sorted(maps.Keys(b)) {
		if at != start+int64(len(runs[start])) {
			start = at
		}
		runs[start] = append(runs[start], b[at][:]...)
	}
	return runs
}

// directories matches the paths of the recording machine, which are not kept.
var directories = regexp.MustCompile(`(/[\w.-]{3,}){2,}`)

func (b blocks) GobEncode() ([]byte, error) {
	runs := b.runs()
	for _, run := range runs {
		for _, path := range directories.FindAll(run, -1) {
			clear(path)
		}
	}
	var out bytes.Buffer
	err := gob.NewEncoder(&out).Encode(runs)
	return out.Bytes(), err
}

func (b *blocks) GobDecode(data []byte) error {
	var runs map[int64][]byte
	err := gob.NewDecoder(bytes.NewReader(data)).Decode(&runs)
	*b = blocks{}
	for start, run := range runs {
		for at := 0; at < len(run); at += blockSize {
			(*b)[start+int64(at)] = (*[blockSize]byte)(run[at:])
		}
	}
	return err
}

// A recorder keeps what is read through it.
type recorder struct {
	blocks
	from io.ReaderAt
}

func (r recorder) ReadAt(p []byte, at int64) (int, error) {
	r.keep(r.from, at, int64(len(p)))
	return r.blocks.ReadAt(p, at)
}

func (im *image) target() *runtimes.Target {
	return &runtimes.Target{
		Runtime: Recognize(im.Executable, im.Mappings), Dir: im.root,
		Executable: im.Executable, Mappings: im.Mappings, Code: im.Code, Image: im.Memory,
	}
}

var builds atomic.Uint32

// load returns an image as a build of its own, of which no reader has cached anything. Its library is not installed.
func load(t *testing.T, name string) *image {
	unzipped, err := gzip.NewReader(bytes.NewReader(fixture.Read(t, "testdata/"+name+".gob.gz")))
	fixture.Check(t, err)
	im := &image{root: t.TempDir()}
	fixture.Check(t, gob.NewDecoder(unzipped).Decode(im))
	im.renew()
	return im
}

// renew makes the image that of another build.
func (im *image) renew() {
	build := builds.Add(1)
	for _, header := range []*[blockSize]byte{im.Memory[int64(im.target().RuntimeFile().Base)], im.Library[0]} {
		if header != nil {
			binary.NativeEndian.PutUint32(header[elf.EI_PAD:], build)
		}
	}
}

func (im *image) installLibrary(t *testing.T) {
	path := fixture.Write(t, filepath.Join(im.root, "root", im.target().RuntimeFile().Path), nil)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	fixture.Check(t, err)
	defer file.Close()
	for at, block := range im.Library {
		_, err := file.WriteAt(block[:], at)
		fixture.Check(t, err)
	}
}

func TestRecord(t *testing.T) {
	if *recordFrom == "" {
		t.Skip("pass -record to write the images")
	}
	t.Setenv("PYTHON_JIT", "1")
	record(t, "cpython", "python314/bin/python3", "traces.py")
	record(t, "ruby", "ruby/bin/ruby", "--yjit", "yjit.rb")
	record(t, "jvm", "jdk25/bin/java", "-XX:+UseSerialGC", "Hot.java")
	record(t, "node", "node24/bin/node", "hot.js")
}

func record(t *testing.T, name, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), filepath.Join(*recordFrom, program), args...)
	cmd.Dir = filepath.Join(fixture.Root(), "e2e/testdata")
	_, _ = cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	fixture.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	ready, err := bufio.NewReader(stdout).ReadString('\n')
	fixture.Check(t, err)

	im := &image{root: "/proc/" + strconv.Itoa(cmd.Process.Pid), Memory: blocks{}, Printed: strings.Fields(ready)[2:]}
	executable, err := os.Readlink(im.root + "/exe")
	fixture.Check(t, err)
	im.Executable = filepath.Base(executable)
	im.Mappings, err = mappings.Of(im.root)
	fixture.Check(t, err)
	im.Code, err = mappings.Measure(im.root, im.Mappings, im.target().Runtime.PageSize)
	fixture.Check(t, err)
	memory, err := os.Open(im.root + "/mem")
	fixture.Check(t, err)
	defer memory.Close()
	target := im.target()
	target.Image = recorder{im.Memory, memory}
	reading := target.Runtime.Reader().Read(target)
	fixture.Check(t, reading.Problem)
	target.Version(&reading)
	if name == "ruby" || name == "jvm" {
		im.recordLibrary(t, target.RuntimeFile())
	}
	switch name {
	case "cpython":
		im.shrink(slices.Sorted(maps.Keys(im.Memory)), summary(im.target(), im.read()))
	case "jvm":
		im.clearCodeCache()
	}
	for i, m := range im.Mappings {
		if m.Path != "" {
			im.Mappings[i].Path = "/lib/" + filepath.Base(m.Path)
		}
	}

	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	fixture.Check(t, gob.NewEncoder(zipped).Encode(im))
	fixture.Check(t, zipped.Close())
	fixture.Write(t, "testdata/"+name+".gob.gz", out.Bytes())
}

// recordLibrary keeps the headers, the JIT's variables, and the short strings that the recorded memory points to.
func (im *image) recordLibrary(t *testing.T, library mappings.Mapping) {
	content := bytes.NewReader(fixture.Read(t, library.Path))
	file, err := elf.NewFile(content)
	fixture.Check(t, err)
	im.Library = blocks{}
	keep := func(at, size uint64) { im.Library.keep(content, int64(at), int64(size)) }
	keep(0, 4096)
	headers := file.Section(".shstrtab").Offset // The section headers follow it.
	keep(headers, uint64(content.Size())-headers)

	table, names := file.Section(".symtab"), file.Section(".strtab")
	symbols, err := file.Symbols()
	fixture.Check(t, err)
	wanted := regexp.MustCompile("COUNTERS|GLOBAL|OPTIONS|should_compile")
	for i, symbol := range symbols {
		if at := table.Offset + uint64(i+1)*elf.Sym64Size; wanted.MatchString(symbol.Name) {
			keep(at, elf.Sym64Size)
			var name [4]byte
			_, _ = content.ReadAt(name[:], int64(at))
			keep(names.Offset+uint64(binary.NativeEndian.Uint32(name[:])), uint64(len(symbol.Name))+1)
		}
	}
	texts := file.Section(".rodata")
	for start := range im.Memory {
		for at := start; at < start+blockSize && im.Executable == "ruby"; at += 8 {
			var pair [16]byte
			_, _ = im.Memory.ReadAt(pair[:], at)
			offset := binary.NativeEndian.Uint64(pair[:]) - library.Base - texts.Addr
			if length := binary.NativeEndian.Uint64(pair[8:]); offset < texts.Size && length <= 80 {
				keep(texts.Offset+offset, length)
			}
		}
	}
}

// shrink clears the blocks that a reader only searches through, so that the image compresses well.
func (im *image) shrink(addresses []int64, want string) {
	original := make(blocks)
	for _, at := range addresses {
		original[at], im.Memory[at] = im.Memory[at], new([blockSize]byte)
	}
	if im.renew(); summary(im.target(), im.read()) == want {
		return
	}
	maps.Copy(im.Memory, original)
	if half := len(addresses) / 2; half >= 256 {
		im.shrink(addresses[:half], want)
		im.shrink(addresses[half:], want)
	}
}

// clearCodeCache keeps only the header of each block in a JVM's code heaps.
func (im *image) clearCodeCache() {
	const segment = 128
	for _, m := range im.Mappings {
		next := int64(m.Start)
		for at := next; at < int64(m.End) && m.Executable && m.Writable; at += blockSize {
			switch block := im.Memory[at]; {
			case block == nil:
			case at == next:
				next += segment * int64(binary.NativeEndian.Uint32(block[:]))
			default:
				clear(block[:])
			}
		}
	}
}
