// Package mirror writes faithful copies of topics into a cluster. It holds the
// restore and mirror sinks, and failover.
//
// Both sinks share one writer. A chunk goes from write.go through shape.go,
// which opens only the batches that the target would refuse or alter, to a lane
// of package produce; checkpoint.go then records where its records landed.
//
// Invariants:
//   - Each record keeps its partition, order, key, value, headers and timestamp.
//   - A target topic belongs to one copy, named in package state before its first
//     record. A topic that holds anything else is never written to.
//   - All that a rerun or a failover needs is stored at the target.
//   - Every failure ends the session. The next one starts from what is durable,
//     exactly as a new process would.
//   - No topic is ever deleted at the target.
package mirror
