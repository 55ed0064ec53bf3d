package lines

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// foreign lists, by their first bytes, the containers and encodings that are refused by name.
var foreign = []struct {
	magic, name string
	err         error
}{
	{"PK\x03\x04", "a zip archive", ErrNotText},
	{"\x28\xb5\x2f\xfd", "zstd-compressed", ErrEncoding},
	{"\xfd7zX", "xz-compressed", ErrEncoding},
	{"BZh9", "bzip2-compressed", ErrEncoding},
	{"\xff\xfe\x00\x00", "UTF-32", ErrEncoding},
	{"\x00\x00\xfe\xff", "UTF-32", ErrEncoding},
}

// A decoder yields the UTF-8 in src, which may be gzipped, be UTF-16, or begin with a byte order mark.
type decoder struct {
	src        io.Reader
	head       []byte // read from src, but not yet passed on
	sniffed    bool
	compressed bool
}

func (d *decoder) Read(p []byte) (int, error) {
	for !d.sniffed {
		if err := d.sniff(); err != nil {
			return 0, err
		}
	}
	if len(d.head) > 0 {
		n := copy(p, d.head)
		d.head = d.head[n:]
		return n, nil
	}
	return d.src.Read(p)
}

// sniff removes one layer of encoding.
func (d *decoder) sniff() error {
	const magicLen = 4
	for len(d.head) < magicLen {
		chunk := make([]byte, 512)
		n, err := d.src.Read(chunk)
		d.head = append(d.head, chunk[:n]...)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		// A log that was truncated under its writer begins with a hole.
		if len(bytes.TrimLeft(d.head, "\x00")) == 0 && len(d.head) >= magicLen {
			d.head = d.head[:0]
		}
	}
	if bytes.HasPrefix(d.head, make([]byte, magicLen)) {
		d.head = bytes.TrimLeft(d.head, "\x00")
	}
	for _, f := range foreign {
		if bytes.HasPrefix(d.head, []byte(f.magic)) {
			return fmt.Errorf("%w: it is %s; only UTF-8, UTF-16 and gzip are read", f.err, f.name)
		}
	}
	h := d.head
	switch {
	case bytes.HasPrefix(h, []byte("\x1f\x8b")) && !d.compressed:
		d.compressed = true
		z, err := gzip.NewReader(io.MultiReader(bytes.NewReader(h), d.src))
		if err != nil {
			return gzipError(err)
		}
		d.src, d.head = &inflated{z: z}, nil
		return nil
	case bytes.HasPrefix(h, []byte("\xef\xbb\xbf")):
		d.head = h[3:]
	case bytes.HasPrefix(h, []byte("\xff\xfe")):
		d.fromUTF16(binary.LittleEndian, h[2:])
	case bytes.HasPrefix(h, []byte("\xfe\xff")):
		d.fromUTF16(binary.BigEndian, h[2:])
	case len(h) >= magicLen && h[0] != 0 && h[1] == 0 && h[2] != 0 && h[3] == 0:
		d.fromUTF16(binary.LittleEndian, h)
	case len(h) >= magicLen && h[0] == 0 && h[1] != 0 && h[2] == 0 && h[3] != 0:
		d.fromUTF16(binary.BigEndian, h)
	}
	d.sniffed = true
	return nil
}

func (d *decoder) fromUTF16(order binary.ByteOrder, head []byte) {
	d.src, d.head = &utf16Reader{src: d.src, order: order, in: head}, nil
}

// inflated applies [MaxSize] to a gzip stream.
type inflated struct {
	z    *gzip.Reader
	size int64
}

func (r *inflated) Read(p []byte) (int, error) {
	n, err := r.z.Read(p)
	if r.size += int64(n); r.size > MaxSize {
		return 0, fmt.Errorf("%w: it unpacks to more than %d GiB", ErrLimit, MaxSize>>30)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the gzip data is cut short: %w", io.ErrUnexpectedEOF)
	}
	return fmt.Errorf("unpacking: %w", err)
}

// utf16Reader converts to UTF-8. Unlike the reader in x/text, it can go on after [ErrWait].
type utf16Reader struct {
	src     io.Reader
	order   binary.ByteOrder
	in, out []byte
}

func (r *utf16Reader) Read(p []byte) (int, error) {
	for r.convert(); len(r.out) == 0; r.convert() {
		n, err := r.src.Read(p)
		r.in = append(r.in, p[:n]...)
		if n == 0 && err != nil {
			return 0, err
		}
	}
	n := copy(p, r.out)
	r.out = r.out[n:]
	return n, nil
}

// convert moves all whole characters from in to out.
func (r *utf16Reader) convert() {
	for len(r.in) >= 2 {
		c, size := rune(r.order.Uint16(r.in)), 2
		if utf16.IsSurrogate(c) {
			if len(r.in) < 4 {
				return
			}
			if c = utf16.DecodeRune(c, rune(r.order.Uint16(r.in[2:]))); c != utf8.RuneError {
				size = 4
			}
		}
		r.out, r.in = utf8.AppendRune(r.out, c), r.in[size:]
	}
}
