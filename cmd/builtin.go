package cmd

// Importing a connector registers it.
import (
	_ "lifeboat/backup"
	_ "lifeboat/connectors/generate"
	_ "lifeboat/connectors/kafka"
	_ "lifeboat/connectors/process"
	_ "lifeboat/mirror"
)
