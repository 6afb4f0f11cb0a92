package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// linkExclusive gives a file a new name unless that is taken. Hard links do so
// on NFS too; the rename serves file systems that have none.
func linkExclusive(from, to string) error {
	err := os.Link(from, to)
	if errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return pathError("rename", to, unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE))
	}
	return err
}

func startWriteBack(fd int, offset, length int64) {
	_ = unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE) // only a hint
}

// syncFileSystem flushes all of dir's file system, if it is of a kind where
// that is as strong as fsync. It is not on FUSE, for one.
func syncFileSystem(dir string) (done bool, err error) {
	var info unix.Statfs_t
	if unix.Statfs(dir, &info) != nil {
		return false, nil // the caller syncs file by file instead
	}
	switch uint32(info.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC:
	default:
		return false, nil
	}
	fd, err := openFile(dir, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		return true, err
	}
	return true, pathError("sync", dir, errors.Join(unix.Syncfs(fd), unix.Close(fd)))
}
