package input

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
)

// A Format is a kind of input.
type Format int

// The formats.
const (
	Unknown Format = iota
	PystatsText
	PystatsJSON
	JuliaTrace
	PerfMap
	Vernier
)

// The text by which the line formats are known.
const (
	DumpFirstLabel = "opcode[BINARY_SLICE].specializable"
	DumpLastLabel  = "Rare event (watched_globals_modification)"
	StatementStart = "precompile(Tuple{"
)

var (
	perfMapLine = regexp.MustCompile(`^(0[xX])?[[:xdigit:]]{4,16} +(0[xX])?[[:xdigit:]]{1,16} +\S`)
	dockerJSON  = regexp.MustCompile(`^\{\s*"log"\s*:`)
	vernierJSON = regexp.MustCompile(`^\{\s*"(meta"\s*:\s*\{|(counters|libs|threads)"\s*:\s*\[)`)
	pystatsJSON = regexp.MustCompile(`[{,]\s*"((opcode\[|uops\[|Calls to |Rare event |JIT \w+ |Optimization \w+)[^"]*|__nfiles__|_stats_defines|_defines|_specialized_instructions)"\s*:`)
)

// JSONFormat tells the format of a document from what [Stream.JSONHead] returned.
func JSONFormat(head []byte) Format {
	switch {
	case vernierJSON.Match(head):
		return Vernier
	case pystatsJSON.Match(head):
		return PystatsJSON
	}
	return Unknown
}

// A Detector finds the format of a stream by its content. The zero value is ready.
type Detector struct{ pastFirstLine bool }

// Detect consumes s up to the first line that tells its format. If none does, it returns [io.EOF].
// After [ErrWait] it can be called again.
func (d *Detector) Detect(s *Stream) (Format, error) {
	if !d.pastFirstLine {
		head, err := s.JSONHead()
		if err != nil {
			return Unknown, err
		}
		if dockerJSON.Match(head) {
			return Unknown, errors.New(`this is Docker's own log file, with each line inside JSON; pass the output of "docker logs" instead`)
		}
		if format := JSONFormat(head); format != Unknown {
			return format, nil
		}
		if data := s.Buffered(); bytes.IndexByte(data[:min(len(data), 64)], 0) >= 0 {
			return Unknown, fmt.Errorf("%w: it is a binary file", ErrNotText)
		}
		line, err := s.Peek(0)
		if err != nil {
			return Unknown, err
		}
		if !Whole(line) && bytes.Count(line, []byte{'\r'}) > 1 {
			return Unknown, fmt.Errorf("%w: its lines end in CR alone; convert them to LF or CRLF", ErrEncoding)
		}
		if lineFormat(line) == Unknown && perfMapLine.Match(line) {
			return PerfMap, nil
		}
		d.pastFirstLine = true
	}
	for {
		line, err := s.Peek(0)
		if err != nil {
			return Unknown, err
		}
		if format := lineFormat(line); format != Unknown {
			return format, nil
		}
		s.Skip(line)
	}
}

func lineFormat(line []byte) Format {
	switch {
	case bytes.Contains(line, []byte(StatementStart)), bytes.Contains(line, []byte(" ms =# ")):
		return JuliaTrace
	case bytes.Contains(line, []byte(DumpFirstLabel+`"`)): // JSON among other text, which is not read
	case bytes.Contains(line, []byte(DumpFirstLabel)), bytes.Contains(line, []byte(DumpLastLabel+":")):
		return PystatsText
	}
	return Unknown
}
