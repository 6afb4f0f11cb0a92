//go:build !linux

package file

import "os"

func startWriteback(*os.File, int64, int64) {}
