package juliatrace

import "regexp"

// These are the parts of what Docker, Compose, Kubernetes and journald put before each line.
const (
	serviceName     = `(?:\x1b\[[\d;]*m)?[\w.-]+ +\|(?: \x1b\[0m|\x1b\[0m | )|\[pod/\S+\] `
	date            = `(?:[A-Z][a-z]{2} )?\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d `
	clockTime       = `(?:` + date + `)\d\d:\d\d:\d\d[\d.:+Z-]*(?: [A-Z]{3,4})?`
	timestamp       = clockTime + `|\[ *\d+\.\d{6}\]|\d{10}\.\d{6}`
	streamOrProgram = `std(?:out|err) F |\S+ \S+\[\d+\]: `
)

var logPrefix = regexp.MustCompile(`^(?:` + serviceName + `)?(?:(?:` + timestamp + `) (?:` + streamOrProgram + `)?)?`)

// trimLogPrefix removes the timestamp or service name that a log system put before a line.
func trimLogPrefix(line []byte) []byte { return line[len(logPrefix.Find(line)):] }
