package batch

import (
	"bytes"
	"encoding/binary"

	"github.com/pierrec/lz4/v4"
)

// inflatePlainLZ4 reads one frame of the kind that Kafka's clients write, in less than half the
// time of the library's stream. Like Kafka, it leaves the content's checksum to the batch's CRC.
// Any other frame, and any fault, is left for the stream to read or to name.
func inflatePlainLZ4(out, src []byte) (_ []byte, ok bool) {
	const (
		magic, headerSize  = "\x04\x22\x4d\x18", 7
		independentBlocks  = 0x60
		contentChecksum    = 0x04
		uncompressedMarker = 1 << 31
	)
	if len(src) < headerSize || !bytes.HasPrefix(src, []byte(magic)) || src[4]&^contentChecksum != independentBlocks {
		return out, false
	}
	if valid, _ := lz4.ValidFrameHeader(src[:headerSize]); !valid {
		return out, false
	}
	trailer, most := int(src[4]&contentChecksum), 1<<(8+2*(src[5]>>4&7))
	for src = src[headerSize:]; len(src) >= 4 && len(out) <= MaxInflated-most; {
		word := binary.LittleEndian.Uint32(src)
		size := int(word &^ uncompressedMarker)
		if src = src[4:]; word == 0 || size == 0 || size > min(most, len(src)) {
			return out, word == 0 && len(src) == trailer
		}
		if word&uncompressedMarker != 0 {
			out = append(grow(out, size), src[:size]...)
		} else if out, ok = appendLZ4Block(out, src[:size], most); !ok {
			break
		}
		src = src[size:]
	}
	return out, false
}

// appendLZ4Block tries with little room first, since a frame may allow 4 MiB for a block of a few kilobytes.
func appendLZ4Block(out, block []byte, most int) (_ []byte, ok bool) {
	for room := 64 << 10; ; room *= 4 {
		out = grow(out, min(room, most))
		room = min(cap(out)-len(out), most)
		n, err := lz4.UncompressBlock(block, out[len(out):len(out)+room])
		if err == nil || room == most {
			return out[:len(out)+n], err == nil
		}
	}
}
