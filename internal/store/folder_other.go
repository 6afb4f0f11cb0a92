//go:build !linux

package store

import "os"

func linkExclusive(from, to string) error { return os.Link(from, to) }

func startWriteBack(int, int64, int64) {}

func syncFileSystem(string) (done bool, err error) { return false, nil }
