// Package object reads and writes the data objects of a repository.
//
// An object is a run of one partition's record batches, cut into members that
// are compressed apart from each other, and then an [Index] in frames that
// decompress to nothing. So gunzip or unzstd yields a Kafka log segment, and a
// reader who has the index can fetch any member alone. The whole may be wrapped
// in age. Every stored byte is under a checksum that leads back to the [Ref].
package object

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strings"

	"lifeboat/internal/batch"
)

// A Format is the kind of stream that an object is.
type Format string

// The formats, as file name extensions.
const (
	Gzip Format = ".gz"
	Zstd Format = ".zst"
)

const encryptedSuffix = ".age"

// FormatOf tells an object's format from its key, and reports whether that is a data object's key.
func FormatOf(key string) (format Format, encrypted, ok bool) {
	key, encrypted = strings.CutSuffix(key, encryptedSuffix)
	for _, format := range []Format{Gzip, Zstd} {
		if strings.HasSuffix(key, ".log"+string(format)) {
			return format, encrypted, true
		}
	}
	return "", false, false
}

// UnknownTime is the minimum timestamp of batches that were not opened.
const UnknownTime = math.MinInt64

// Stats describes some batches of one partition.
type Stats struct {
	// First and Last are the offsets that the batches span.
	First   int64 `json:"first"`
	Last    int64 `json:"last"`
	Records int64 `json:"records"`
	// Bytes is the batches' length once the object's own compression is undone.
	Bytes int64 `json:"bytes"`
	// No record's timestamp lies outside MinTime and MaxTime.
	MinTime int64 `json:"min_time"`
	MaxTime int64 `json:"max_time"`
}

// Possible reports whether some batches could have these stats.
func (s *Stats) Possible() bool {
	return s.First >= 0 && s.First <= s.Last && s.Last < math.MaxInt64 && s.Records >= 0 && s.Bytes >= batch.HeaderSize
}

// add extends s by batches that follow it.
func (s *Stats) add(next Stats) {
	if s.Bytes == 0 {
		*s = next
		return
	}
	s.Last = next.Last
	s.Records += next.Records
	s.Bytes += next.Bytes
	s.MinTime, s.MaxTime = min(s.MinTime, next.MinTime), max(s.MaxTime, next.MaxTime)
}

// A Ref is what the catalog knows of an object.
type Ref struct {
	Key string `json:"key"`
	Stats
	// Size is the stored length.
	Size int64 `json:"size"`
	// IndexSize is the length of all that follows the last member, and IndexCRC its CRC-32C.
	IndexSize int64  `json:"index_size"`
	IndexCRC  uint32 `json:"index_crc"`
	// CipherCRC is the CRC-32C of a whole encrypted object, which can be checked without the key.
	CipherCRC uint32 `json:"cipher_crc,omitempty"`
}

// A DamageError says that an object is missing or is not what was written.
type DamageError struct {
	Key string
	Err error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the object %s is damaged: %v", e.Key, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// IsDamage reports whether err is or wraps a [DamageError].
func IsDamage(err error) bool { return errors.As(err, new(*DamageError)) }

// A NewerError says that something stored is in a later format. That is not
// damage, and nothing may be salvaged, rebuilt or pruned round it.
type NewerError struct {
	Name           string
	Version, Known int
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("%s has format version %d, and this program reads up to %d; use a newer Lifeboat", e.Name, e.Version, e.Known)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(parts ...[]byte) (crc uint32) {
	for _, p := range parts {
		crc = crc32.Update(crc, castagnoli, p)
	}
	return crc
}
