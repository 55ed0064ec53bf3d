package launch

import (
	"bufio"
	"hash/maphash"
	"io"
	"os"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// A code is the machine code of one method.
type code struct {
	size   int64
	loaded time.Time
	linker uint32
}

// A method is the method that a symbol belongs to.
type method struct {
	signature string // truncated
	key       uint64 // the hash of the whole signature
}

// recentMethods is the number of methods that a codeReader is sure to remember.
const recentMethods = 1 << 14

var signatureSeed = maphash.MakeSeed()

// A codeReader joins LLVM's jitdump, which has the symbols' sizes and times, to the methods' signatures.
type codeReader struct {
	dump *dump
	// names is the file in which Julia writes a line for each symbol, with the signature of its method.
	names *os.File
	sink  Sink

	dumpReader  dumpReader
	namesRead   int64
	bySymbol    runtimes.Recent[string, method]
	bySignature runtimes.Recent[uint64, code]
}

// catchUp reads what is new from the Julia with the given pid, and passes each method to the sink.
// Julia names a symbol before it loads its code, and does both before it writes the trace's statement.
func (r *codeReader) catchUp(pid int) error {
	if !r.dump.find(pid) {
		return nil
	}
	info, err := r.dump.file.Stat()
	if err != nil {
		return err
	}
	r.readNames()
	clockStart := monotonicStart()
	return r.dumpReader.read(r.dump.file, info.Size(), func(f function) {
		if m, isMethod := r.bySymbol.Get(f.symbol); isMethod {
			r.bySignature.Put(m.key, code{f.size, clockStart.Add(f.loaded), f.linker}, recentMethods)
			r.sink.Method(m.signature, f.size)
		}
	})
}

func (r *codeReader) readNames() {
	const rest = 1 << 62
	for lines := bufio.NewReader(io.NewSectionReader(r.names, r.namesRead, rest)); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		r.namesRead += int64(len(line))
		symbol, signature, isName := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if isName && !strings.HasPrefix(signature, probePrefix) {
			m := method{strings.Clone(text.Cut(signature, emit.MaxSignature)), maphash.String(signatureSeed, signature)}
			r.bySymbol.Put(strings.Clone(symbol), m, recentMethods)
		}
	}
}

// codeOf returns the latest code for a signature.
func (r *codeReader) codeOf(signature string) (c code, found bool) {
	return r.bySignature.Get(maphash.String(signatureSeed, signature))
}
