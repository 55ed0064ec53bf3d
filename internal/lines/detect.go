package lines

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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
	hexAddress  = regexp.MustCompile(`^(0[xX]|\d*[a-fA-F])`)
	perfMapLine = regexp.MustCompile(`^(0[xX])?[[:xdigit:]]{4,16} +(0[xX])?[[:xdigit:]]{1,16} +\S`)
	dockerJSON  = regexp.MustCompile(`^\{\s*"log"\s*:`)
	vernierJSON = regexp.MustCompile(`^\{\s*"(meta"\s*:\s*\{|(counters|libs|threads)"\s*:\s*\[)`)
	pystatsJSON = regexp.MustCompile(`[{,]\s*"((opcode\[|uops\[|Calls to |Rare event |JIT \w+ |Optimization \w+)[^"]*|__nfiles__|_stats_defines|_defines|_specialized_instructions)"\s*:`)
)

// JSONFormat tells the format of a document from what [Stream.JSONHead] returned.
func JSONFormat(head []byte) Format {
	switch line, complete := jsonLine(head); {
	case vernierJSON.Match(head) && (!complete || bytes.Contains(line, []byte("Ruby/Vernier"))):
		return Vernier
	case pystatsJSON.Match(head):
		return PystatsJSON
	}
	return Unknown
}

// A Detector finds the format of a stream by its content. The zero value is ready.
type Detector struct{ pastFirstLine bool }

// Detect consumes s up to the first line that tells its format. If none does, it returns [io.EOF].
// After [ErrWait], or a reader's [ErrOtherFormat], it can be called again.
func (d *Detector) Detect(s *Stream) (Format, error) {
	s.detected = true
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
		if found, err := isPerfMap(s); found {
			d.pastFirstLine = true
			return PerfMap, nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return Unknown, err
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

// isPerfMap reads on while the lines look like entries, until one has an address that is no date or pid.
func isPerfMap(s *Stream) (bool, error) {
	const maxLines = 64
	for i := range maxLines {
		line, err := s.Peek(i)
		if err != nil {
			return false, err
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if lineFormat(line) != Unknown || !perfMapLine.Match(line) {
			break
		} else if hexAddress.Match(line) {
			return true, nil
		}
	}
	return false, nil
}

// ErrOtherFormat is what a reader returns, under a [Detector], before a line that starts another format.
var ErrOtherFormat = errors.New("another format follows")

// Yields reports whether a reader of the given format should stop before line, with [ErrOtherFormat].
func (s *Stream) Yields(line []byte, own Format) bool {
	if !s.detected {
		return false
	}
	format := lineFormat(line)
	return format != Unknown && format != own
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
