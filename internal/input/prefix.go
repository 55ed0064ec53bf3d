package input

import "regexp"

// logPrefix matches what Docker, Compose, Kubernetes and journald put before each line.
var logPrefix = regexp.MustCompile(`^(?:[\w.-]+ +\| )?(?:` +
	`(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )\d\d:\d\d:\d\d[\d.:+Z-]* ` +
	`(?:std(?:out|err) F |\S+ \S+\[\d+\]: )?)?`)

// TrimLogPrefix removes the timestamp or service name that a log system put before a line.
func TrimLogPrefix(line []byte) []byte { return line[len(logPrefix.Find(line)):] }
