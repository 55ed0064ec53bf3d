package lines

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// HeadSize is how much of a document is enough to tell its format.
const HeadSize = 4 << 10

// JSONHead returns the start of s if that opens a JSON object, and nil otherwise. It consumes nothing but blank space.
func (s *Stream) JSONHead() ([]byte, error) {
	for {
		head, err := s.Head(1)
		if err != nil {
			return nil, err
		}
		rest := bytes.TrimLeft(head, " \t\r\n")
		s.Discard(len(head) - len(rest))
		if len(rest) == 0 {
			continue
		}
		if rest[0] != '{' {
			return nil, nil
		}
		for head = s.Buffered(); len(head) < HeadSize && err == nil; head, err = s.Head(len(head) + 1) {
			if _, complete := jsonLine(head); complete { // a live log may say no more for hours
				break
			}
		}
		return head[:min(len(head), HeadSize)], nil // a final error comes again at the next read
	}
}

// jsonLine returns the first line of head, and whether that is a whole JSON value.
func jsonLine(head []byte) ([]byte, bool) {
	line, _, found := bytes.Cut(head, []byte{'\n'})
	return line, found && json.Valid(line)
}

// A JSON reads one JSON object, member by member, within the limits.
type JSON struct {
	*json.Decoder
	guard guard
}

// NewJSON returns a JSON that reads s.
func NewJSON(s *Stream) *JSON {
	j := &JSON{guard: guard{src: s}}
	j.Decoder = json.NewDecoder(&j.guard)
	return j
}

// Document reads the object, which must be all of the input. For each key, member must consume the value.
func (j *JSON) Document(member func(key string) error) error {
	err := j.sequence('{', func() error {
		key, err := j.Token()
		if err != nil {
			return err
		}
		name, _ := key.(string) // the decoder allows nothing else here
		return member(name)
	})
	if err == nil {
		if _, err = j.Token(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = errors.New("more follows the JSON object; keep one in each file")
		}
	}
	var syntax *json.SyntaxError
	switch {
	case errors.Is(err, io.EOF), err == io.ErrUnexpectedEOF: //nolint:errorlint // a wrapped one has a better message
		return fmt.Errorf("line %d: the JSON is cut short: %w", j.guard.src.Line(), io.ErrUnexpectedEOF)
	case errors.As(err, &syntax):
		return fmt.Errorf("invalid JSON in the value at line %d: %w", j.line(), err)
	}
	return err
}

// line returns the line at which the decoder stands.
func (j *JSON) line() int {
	ahead, _ := io.ReadAll(j.Buffered()) // it reads from memory
	return j.guard.src.Line() - bytes.Count(ahead, []byte{'\n'})
}

// Array reads an array. For each element, element must consume the value.
func (j *JSON) Array(element func() error) error { return j.sequence('[', element) }

// Skip consumes a value.
func (j *JSON) Skip() error { return j.Decode(new(json.RawMessage)) }

func (j *JSON) sequence(open json.Delim, each func() error) error {
	if t, err := j.Token(); err != nil {
		return err
	} else if t != open {
		return fmt.Errorf("line %d: want %v in the JSON, found %.40q", j.line(), open, fmt.Sprint(t))
	}
	for j.More() {
		if err := each(); err != nil {
			return err
		}
	}
	_, err := j.Token()
	return err
}

// A guard passes JSON on until it is too long or too deep.
type guard struct {
	src             *Stream
	size            int64
	depth           int
	quoted, escaped bool
	err             error
}

func (g *guard) Read(p []byte) (int, error) {
	if g.err != nil {
		return 0, g.err
	}
	n, err := g.src.Read(p)
	if g.size += int64(n); g.size > MaxSize {
		g.err = fmt.Errorf("%w: the JSON is over %d GiB", ErrLimit, MaxSize>>30)
		return 0, g.err
	}
	for _, c := range p[:n] {
		switch {
		case g.escaped:
			g.escaped = false
		case c == '"':
			g.quoted = !g.quoted
		case g.quoted:
			g.escaped = c == '\\'
		case c == '}' || c == ']':
			g.depth--
		case c == '{' || c == '[':
			if g.depth++; g.depth > MaxDepth {
				g.err = fmt.Errorf("%w: the JSON is nested over %d deep", ErrLimit, MaxDepth)
				return 0, g.err
			}
		}
	}
	return n, err
}
