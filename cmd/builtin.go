package cmd

// Importing a connector registers it.
import (
	_ "lifeboat/backup"
	_ "lifeboat/connectors/bucket"
	_ "lifeboat/connectors/exec"
	_ "lifeboat/connectors/file"
	_ "lifeboat/connectors/generate"
	_ "lifeboat/connectors/http"
	_ "lifeboat/connectors/kafka"
	_ "lifeboat/connectors/postgres"
	_ "lifeboat/connectors/process"
	_ "lifeboat/connectors/schema"
	_ "lifeboat/mirror"
)
