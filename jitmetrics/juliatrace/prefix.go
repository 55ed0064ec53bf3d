package juliatrace

import "regexp"

// logPrefix matches what Docker, Compose, Kubernetes and journald put before each line.
var logPrefix = regexp.MustCompile(`^(?:(?:\x1b\[[\d;]*m)?[\w.-]+ +\|(?: \x1b\[0m|\x1b\[0m | )|\[pod/\S+\] )?(?:` + // a service's name
	`(?:(?:(?:[A-Z][a-z]{2} )?\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )\d\d:\d\d:\d\d[\d.:+Z-]*(?: [A-Z]{3,4})?|\[ *\d+\.\d{6}\]|\d{10}\.\d{6}) ` + // a time
	`(?:std(?:out|err) F |\S+ \S+\[\d+\]: )?)?`) // the stream, or the host and the program

// trimLogPrefix removes the timestamp or service name that a log system put before a line.
func trimLogPrefix(line []byte) []byte { return line[len(logPrefix.Find(line)):] }
