package gobuild

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// What a compile step passes to the link step goes into the package's archive, where the build cache keeps it.
// The linker leaves room for build tools by skipping members with short names that do not end in .o or .syso.
const (
	namesMember   = "otelstats.names" // the package's lock names
	patchedMember = "otelstats.patch" // Its patch has been applied.
	noteMember    = "otelstats.note"  // a warning for the user
	mainMember    = "otelstats.main"  // It imports the stand-in. The content is its flags for code generation.
	sumsMember    = "otelstats.sums"  // for a package of this module, the checksums of its source files
)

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
	const layout = "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s%s"
	_, err = fmt.Fprintf(f, layout, name, modified, owner, group, mode, len(data), data, padding)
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

// hasMember takes an archive that cannot be read for one without the member. The linker will explain it.
func hasMember(archive, name string) bool {
	data, _ := readMember(archive, name)
	return data != nil
}
