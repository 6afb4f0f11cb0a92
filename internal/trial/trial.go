// Package trial finds out whether this machine would let a run write a folder or
// listen on an address. It leaves nothing behind, and disturbs no run that is under way.
package trial

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// Write reports why files could not be made in a folder, which need not exist yet.
func Write(folder string) error {
	dir := folder
	for _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir); _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	file, err := os.CreateTemp(dir, ".lifeboat-check-")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w; choose another place, or let this user write there", folder, err)
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// Listen reports why an address could not be listened on. One that is taken is
// no error, since the daemon itself may have it.
func Listen(address string) (taken bool, err error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("%w; set `listen` to an address of this machine that this user may take", err)
	}
	return false, listener.Close()
}
