package connectors

import (
	"context"
	"time"
)

// Dated is a [Sink] that knows when its pipeline last ran to the end, so that a
// daemon can make up a scheduled run that it missed while it was down.
type Dated interface {
	// LastSuccess returns when the last finished run began, or the zero time if
	// there was none. It is called on a sink that is not open, and Close follows.
	LastSuccess(ctx context.Context) (time.Time, error)
}
