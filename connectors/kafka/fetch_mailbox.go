package kafka

import "sync"

// A mailbox passes cursors to a new owner. Putting never blocks.
type mailbox struct {
	// filled receives after a put.
	filled chan struct{}

	mu      sync.Mutex
	cursors []*cursor
}

func newMailbox() *mailbox { return &mailbox{filled: make(chan struct{}, 1)} }

func (m *mailbox) put(cursors ...*cursor) {
	if len(cursors) == 0 {
		return
	}
	m.mu.Lock()
	m.cursors = append(m.cursors, cursors...)
	m.mu.Unlock()
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

func (m *mailbox) take() []*cursor {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := m.cursors
	m.cursors = nil
	return taken
}
