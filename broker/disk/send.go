package disk

import "io"

// Send writes size bytes of f, from offset, to w. Where the system allows, the
// bytes go from the page cache to the socket without a copy.
func Send(w io.Writer, f File, offset, size int64) error {
	if handled, err := sendDirect(w, f, offset, size); handled {
		return err
	}
	_, err := io.CopyN(w, io.NewSectionReader(f, offset, size), size)
	return err
}
