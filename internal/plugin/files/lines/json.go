package lines

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// UnmarshalJSON decodes a document that must be all of the input. The document need not fit in memory.
//
// The decoder is the one that Go 1.27 has as encoding/json/v2. Go 1.26's encoding/json is ten times slower here.
func UnmarshalJSON(in *Reader, into any) error {
	j := &jsonInput{in: in}
	j.decoder = jsontext.NewDecoder(j, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	err := json.UnmarshalDecode(j.decoder, into)
	if err == nil {
		_, err = j.decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			return errors.New("more follows the JSON object; keep one in each file")
		}
	}
	return j.explain(err)
}

// A jsonInput enforces the limits on a decoder's input. The decoder buffers each string whole, so strings are limited.
type jsonInput struct {
	in       *Reader
	decoder  *jsontext.Decoder
	offset   int64 // the bytes given to the decoder
	limitErr error // set once the input has exceeded a limit
}

func (j *jsonInput) Read(p []byte) (int, error) {
	switch {
	case j.offset > MaxSize:
		j.limitErr = fmt.Errorf("%w: the JSON is over %d GiB", ErrLimit, MaxSize>>30)
	case j.offset-j.decoder.InputOffset() > MaxLine:
		j.limitErr = fmt.Errorf("%w: a value in the JSON is over %d MiB", ErrLimit, MaxLine>>20)
	default:
		n, err := j.in.Read(p[:min(len(p), MaxLine)])
		j.offset += int64(n)
		return n, err
	}
	return 0, j.limitErr
}

// explain rewords the decoder's errors, which name Go types, for the user.
func (j *jsonInput) explain(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	semantic, isSemantic := errors.AsType[*json.SemanticError](err)
	switch {
	case j.in.err != nil && !errors.Is(j.in.err, io.EOF) && errors.Is(err, j.in.err):
		return j.in.err
	case j.limitErr != nil:
		return j.limitErr
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("line %d: the JSON is truncated: %w", j.in.Line(), io.ErrUnexpectedEOF)
	case isSyntax:
		return fmt.Errorf("invalid JSON in the value at line %d: %w", j.line(), syntax.Err)
	case !isSemantic:
		return err
	}
	if err = semantic.Err; err == nil {
		err = fmt.Errorf("line %d: unexpected %v in the JSON", j.line(), semantic.JSONKind)
	}
	if semantic.JSONPointer == "" {
		return err
	}
	return fmt.Errorf("%.80s: %w", semantic.JSONPointer, err)
}

// line returns the number of the decoder's current line.
func (j *jsonInput) line() int {
	ahead := bytes.TrimLeft(j.decoder.UnreadBuffer(), " \t\r\n,:")
	return j.in.Line() - bytes.Count(ahead, []byte("\n"))
}

// Elements reads an array of a bounded length, or null. It calls element to consume each value.
func Elements(d *jsontext.Decoder, limit int, element func() error) error {
	t, err := d.ReadToken()
	switch {
	case err != nil, t.Kind() == 'n':
		return err
	case t.Kind() != '[':
		return fmt.Errorf("want an array, found %.40q", t.String())
	}
	for length := 0; d.PeekKind() != ']'; length++ {
		if length == limit {
			return fmt.Errorf("%w: an array has over %d elements", ErrLimit, limit)
		}
		if err := element(); err != nil {
			return err
		}
	}
	_, err = d.ReadToken()
	return err
}
