package connectors

import (
	"fmt"
	"strings"
)

const longestTopic = 249

// CheckTopic reports whether Kafka allows name for a topic.
func CheckTopic(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > longestTopic || strings.ContainsFunc(name, illegalInTopic) {
		return fmt.Errorf("%.60q is not a topic name, which is 1 to %d letters, digits, dots, dashes and underscores", name, longestTopic)
	}
	return nil
}

func illegalInTopic(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '-' && r != '_'
}
