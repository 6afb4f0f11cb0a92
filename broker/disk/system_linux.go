package disk

import (
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"
)

// Sync leaves out the file's times, which saves a file-system commit when no size changed.
func (f osFile) Sync() error {
	for {
		if err := unix.Fdatasync(int(f.Fd())); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// StartWriteback asks the disk to begin on a range that will soon be synced.
func StartWriteback(f File, offset, size int64) {
	if file, ok := f.(osFile); ok {
		// Only a hint: the sync that follows reports any failure.
		_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE)
	}
}

// sendDirect calls sendfile itself because the standard library's version
// moves the file's position, which concurrent fetches share.
func sendDirect(w io.Writer, f File, offset, size int64) (handled bool, err error) {
	file, isFile := f.(osFile)
	socket, isSocket := w.(*net.TCPConn)
	if !isFile || !isSocket {
		return false, nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return true, err
	}
	var failure error
	end := offset + size
	err = raw.Write(func(fd uintptr) bool {
		for offset < end && failure == nil {
			n, err := unix.Sendfile(int(fd), int(file.Fd()), &offset, int(end-offset))
			switch {
			case errors.Is(err, unix.EAGAIN):
				return false
			case errors.Is(err, unix.EINTR):
			case err != nil:
				failure = err
			case n == 0:
				failure = io.ErrUnexpectedEOF
			}
		}
		return true
	})
	return true, errors.Join(err, failure)
}
