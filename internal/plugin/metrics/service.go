package metrics

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A Service holds the values of one instance of another program, which are exported under a resource of its own.
type Service struct {
	Resource attribute.Set
	// Start is when the instance began, and so the time from which its totals count.
	Start time.Time
	// IsOlder is set if it began before the agent did. An earlier agent may have sent its totals so far as deltas.
	IsOlder bool
	Points  Points
	Counted []Counted
}

// A ServiceKey identifies a service instance, as a backend does.
type ServiceKey struct{ namespace, name, instance string }

// KeyOf returns the key of the instance that a resource describes.
func KeyOf(resource attribute.Set) ServiceKey {
	value := func(key attribute.Key) string {
		v, _ := resource.Value(key)
		return v.AsString()
	}
	return ServiceKey{value(schema.ServiceNamespace), value(schema.ServiceName), value(schema.ServiceInstance)}
}
