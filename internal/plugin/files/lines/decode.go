package lines

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// GzipMagic is how gzip data begins.
const GzipMagic = "\x1f\x8b"

// decode returns the UTF-8 in raw, which may be gzipped, and may begin with the byte order mark of UTF-8 or UTF-16.
func decode(raw *bufio.Reader) (io.Reader, error) {
	if magic, _ := raw.Peek(len(GzipMagic)); string(magic) == GzipMagic { // the next read repeats any error
		decompressed, err := Gunzip(raw)
		if err != nil {
			return nil, err
		}
		raw = bufio.NewReader(decompressed)
	}
	SkipHole(raw)
	return transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), nil
}

// SkipHole consumes the NULs at the start of r, and returns their number.
// A log begins with such a hole if it was truncated under a writer that keeps its own offset.
func SkipHole(r *bufio.Reader) (skipped int64) {
	for {
		if first, err := r.Peek(1); err != nil || first[0] != 0 {
			return skipped
		}
		buffered, _ := r.Peek(r.Buffered())
		n, _ := r.Discard(len(buffered) - len(bytes.TrimLeft(buffered, "\x00")))
		skipped += int64(n)
	}
}

// Gunzip decompresses r, up to [MaxSize]. If r is truncated, the error wraps [io.ErrUnexpectedEOF].
func Gunzip(r io.Reader) (io.Reader, error) {
	z, err := gzip.NewReader(r)
	if err != nil {
		return nil, explainGzip(err)
	}
	return &gzipReader{io.LimitedReader{R: z, N: MaxSize + 1}}, nil
}

// A gzipReader returns an error at the limit, where a LimitedReader would return [io.EOF].
type gzipReader struct{ io.LimitedReader }

func (g *gzipReader) Read(p []byte) (int, error) {
	n, err := g.LimitedReader.Read(p)
	if g.N == 0 {
		return 0, fmt.Errorf("%w: it decompresses to more than %d GiB", ErrLimit, MaxSize>>30)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = explainGzip(err)
	}
	return n, err
}

func explainGzip(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the gzip data is truncated: %w", io.ErrUnexpectedEOF)
	}
	return fmt.Errorf("decompressing: %w", err)
}
