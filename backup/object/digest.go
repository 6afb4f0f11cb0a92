package object

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"lifeboat/internal/batch"
)

// Digest sums up a batch's offsets, timestamps and records, but nothing that
// ties it to one cluster, so a faithful copy has the same. The digest of several
// batches is the wrapping sum of theirs. The batch's CRC must have been verified.
func Digest(b batch.Batch) uint64 {
	var h uint64
	for _, field := range [...]int64{b.BaseOffset(), int64(b.Count()), b.BaseTimestamp(), b.MaxTimestamp(), int64(bodyCRC(b))} {
		h = (h ^ uint64(field)) * 0x9e3779b97f4a7c15
		h ^= h >> 32
	}
	return h
}

// bodyCRC returns the CRC-32C of the batch's body. A CRC is linear, so for a
// long body it is cheaper to take the header's share out of the batch's own.
func bodyCRC(b batch.Batch) uint32 {
	const crcAt, coveredAt, long = 17, 21, 4096
	n := uint(len(b.Body()))
	if n < long {
		return checksum(b.Body())
	}
	share := checksum(b[coveredAt:batch.HeaderSize])
	for ; n != 0; n &= n - 1 {
		share = multiply(share, byteShifts[bits.TrailingZeros(n)])
	}
	return binary.BigEndian.Uint32(b[crcAt:]) ^ share
}

// byteShifts[k] is x to the power of 8<<k: what appending 1<<k bytes multiplies a CRC by.
var byteShifts = func() (powers [32]uint32) {
	powers[0] = 1 << (31 - 8)
	for k := 1; k < len(powers); k++ {
		powers[k] = multiply(powers[k-1], powers[k-1])
	}
	return powers
}()

// multiply multiplies polynomials modulo Castagnoli's, with the top bit as the constant term.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
