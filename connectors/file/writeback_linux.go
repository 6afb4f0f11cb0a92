package file

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback lets the disk work while more is written, so that the next
// sync has little left to wait for. That sync reports any failure.
func startWriteback(f *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}
