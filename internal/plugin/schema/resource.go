package schema

import "go.opentelemetry.io/otel/attribute"

// ResourceAttributes lists the attributes that describe a monitored service, in the order of the reference page.
var ResourceAttributes []Attribute

func resourceKey(name, description string) attribute.Key {
	ResourceAttributes = append(ResourceAttributes, Attribute{attribute.Key(name), description})
	return attribute.Key(name)
}

// The resource's attribute keys.
var (
	ServiceName = resourceKey("service.name",
		"The name that you gave, or the process's own `OTEL_SERVICE_NAME`, or its program.")
	ServiceInstance = resourceKey("service.instance.id",
		"A UUID for one run of the service. It stays the same when otelstats restarts.")
	ContainerID = resourceKey("container.id", "The container, where the process's cgroup names it.")
	RuntimeName = resourceKey("process.runtime.name",
		"The runtime of the service's main process, as the semantic conventions name it: `cpython`, `pypy`, `ruby`, "+
			"`nodejs`, a JVM's `java.runtime.name`, `.NET`, `BEAM`, `julia` or `luajit`.")
	RuntimeVersion = resourceKey("process.runtime.version", "That runtime's version, where it can be read.")
	HostName       = resourceKey("host.name",
		"The machine's name. Under a root path, it is the one in `etc/hostname` there.")
)

// ServiceNamespace is never set by otelstats, but is a part of a service's identity if the user sets it.
const ServiceNamespace = attribute.Key("service.namespace")
