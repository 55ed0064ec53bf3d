package gobuild

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// namesMember is the member of a package's archive that holds its lock names. The linker
// leaves room for build tools by passing over short names that do not end in .o or .syso.
const namesMember = "otelstats.names"

// The layout of the Unix archives that the compiler writes. Each member starts at an even offset.
const (
	archiveMagic = "!<arch>\n"
	headerSize   = 60
	nameEnd      = 16
	sizeStart    = 48
	sizeEnd      = 58
)

func appendMember(archive, name string, data []byte) error {
	f, err := os.OpenFile(archive, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	const modified, owner, group, mode = 0, 0, 0, 0o644
	padding := make([]byte, len(data)%2)
	_, err = fmt.Fprintf(f, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s%s", name, modified, owner, group, mode, len(data), data, padding)
	return errors.Join(err, f.Close())
}

// readMember returns nil if the archive has no such member.
func readMember(archive, name string) ([]byte, error) {
	f, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	header := make([]byte, headerSize)
	for offset := int64(len(archiveMagic)); ; {
		if _, err := f.ReadAt(header, offset); errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		size, err := strconv.ParseUint(strings.TrimSpace(string(header[sizeStart:sizeEnd])), 10, 40)
		if err != nil {
			return nil, fmt.Errorf("%s is not an archive: %w", archive, err)
		}
		offset += headerSize
		if strings.TrimSpace(string(header[:nameEnd])) == name {
			return io.ReadAll(io.NewSectionReader(f, offset, int64(size)))
		}
		offset += int64(size + size%2)
	}
}
