package format

import (
	"errors"
	"hash/crc32"
	"io"
)

// headSize is how much of a text's start tells it from another.
const headSize = 1024

// A Place is how far a text has been read, with enough checksums to know the text again.
type Place struct {
	Bytes int64 `json:"bytes"`
	Lines int64 `json:"lines"`
	// Columns is a CSV file's header.
	Columns []string `json:"columns,omitempty"`
	// Open is set if the last line read had no line break yet.
	Open bool `json:"open,omitempty"`

	// Head is the checksum of the text's start, and Tail that of the TailSize bytes before the place.
	Head     uint32 `json:"head"`
	Tail     uint32 `json:"tail"`
	TailSize int64  `json:"tail_size"`
}

var (
	// ErrOtherText means that a text is not the one that a place is in.
	ErrOtherText = errors.New("the text is not the one that was read before")
	// ErrShortText means that a text starts as the one that a place is in, but ends before it.
	ErrShortText = errors.New("the text ends before the place that had been reached")
)

// Reach moves r from its start to the place, and checks that its text is the same.
func (p *Place) Reach(r io.Reader) error {
	head := make([]byte, min(p.Bytes, headSize))
	if _, err := io.ReadFull(r, head); ended(err) || err == nil && crc32.ChecksumIEEE(head) != p.Head {
		return ErrOtherText
	} else if err != nil || p.Bytes <= headSize {
		return err
	}
	tailAt, tail := p.Bytes-p.TailSize, crc32.NewIEEE()
	var err error
	if seeker, ok := r.(io.Seeker); tailAt <= headSize {
		tail.Write(head[tailAt:])
	} else if ok {
		_, err = seeker.Seek(tailAt, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, r, tailAt-headSize)
	}
	if err == nil {
		_, err = io.CopyN(tail, r, p.Bytes-max(tailAt, headSize))
	}
	switch {
	case ended(err):
		return ErrShortText
	case err == nil && tail.Sum32() != p.Tail:
		return ErrOtherText
	}
	return err
}

func ended(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
