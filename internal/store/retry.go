package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"gocloud.dev/gcerrors"
)

const (
	// defaultTimeout is how long a request may take, and as long again for each timeoutBytes that it carries.
	defaultTimeout = 30 * time.Second
	timeoutBytes   = 4 << 20
	tries          = 5
	firstPause     = 50 * time.Millisecond
	longestPause   = 4 * time.Second
)

// A retrier repeats requests that fail or stall: a few times, or, while the
// store asks for less traffic, for as long as one request may take.
type retrier struct {
	store   string
	timeout time.Duration
}

func (r retrier) do(ctx context.Context, verb, key string, size int, request func(context.Context) error) error {
	return r.doSized(ctx, verb, key, &size, request)
}

func (r retrier) doSized(ctx context.Context, verb, key string, size *int, request func(context.Context) error) error {
	began := time.Now()
	for try, pause := 1, firstPause; ; try, pause = try+1, min(2*pause, longestPause) {
		timed, cancel := context.WithTimeout(ctx, r.timeout*time.Duration(1+*size/timeoutBytes))
		err := request(timed)
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, ErrNotFound), errors.Is(err, ErrExists), errors.Is(err, ErrShort), errors.Is(err, ErrTooLarge):
			return fmt.Errorf("%s: %w", key, err)
		case bucketMissing(err):
			return fmt.Errorf("%s: the bucket does not exist; create it, or correct the URL", r.store)
		case refused(err):
			return fmt.Errorf("%s %s in %s: %w", verb, key, r.store, withoutQuery(err))
		case try >= tries && (!throttled(err) || time.Since(began) > r.timeout):
			return fmt.Errorf("%s %s in %s: %w: %w", verb, key, r.store, ErrUnavailable, withoutQuery(err))
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func throttled(err error) bool {
	return httpStatus(err) == http.StatusTooManyRequests || httpStatus(err) == http.StatusServiceUnavailable
}

// refused reports whether the store understood a request and would turn it down again.
func refused(err error) bool {
	switch apiCode(err) {
	case "RequestTimeout", "IncompleteBody", "BadDigest", "ExpiredToken":
		return false
	case "BlobArchived", "BlobImmutableDueToPolicy", "BlobImmutableDueToLegalHold", "SnapshotsPresent": // Azure's conflicts that last
		return true
	}
	switch status := httpStatus(err); status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return false
	case 0:
		code := gcerrors.Code(err)
		return code == gcerrors.PermissionDenied || code == gcerrors.InvalidArgument
	default:
		return status >= 300 && status < 500 || status == http.StatusNotImplemented
	}
}
