package cmd

import (
	"errors"
	"fmt"
)

// The exit statuses. Any plain error is exitFailed.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitMissing = 3
)

// An exitError sets the exit status. Without an err it prints nothing, for a
// command that has already said what happened.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

// usage marks err, if there is one, as bad usage or a bad config.
func usage(err error) error {
	if err == nil {
		return nil
	}
	return &exitError{exitUsage, err}
}

func usagef(format string, args ...any) error { return usage(fmt.Errorf(format, args...)) }

func (a *app) exitStatus(err error) int {
	if err == nil {
		return 0
	}
	if message := err.Error(); message != "" {
		fmt.Fprintln(a.display, "lifeboat:", escaped(message))
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.status
	}
	return exitFailed
}
