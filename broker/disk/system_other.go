//go:build !linux

package disk

import "io"

// StartWriteback is a hint that only Linux takes.
func StartWriteback(File, int64, int64) {}

func sendDirect(io.Writer, File, int64, int64) (handled bool, err error) { return false, nil }
