// Lifeboat backs up, restores and mirrors Kafka, runs connectors, and carries its own broker.
package main

import "lifeboat/cmd"

func main() { cmd.Main() }
