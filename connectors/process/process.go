// Package process holds the processors that filter, route and edit records.
//
// They work on a value's JSON text in place, so what they do not touch stays as
// it was written. Editing the fields of a tombstone leaves it a tombstone.
package process

import (
	"fmt"

	"lifeboat/connectors"
	"lifeboat/internal/expression"
)

// repeatable refuses an expression whose results would differ when a faithful
// copy resumes, which could then lose or repeat records.
func repeatable(env *connectors.Env, expressions ...expression.Expression) error {
	for _, e := range expressions {
		if env.Faithful && e.UsesClock() {
			return fmt.Errorf("now() cannot be used in a backup, restore or mirror; give a fixed time such as date(%q)", "2026-03-01")
		}
	}
	return nil
}
