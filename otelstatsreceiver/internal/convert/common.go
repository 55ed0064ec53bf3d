package convert

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
)

func putAttributes(to pcommon.Map, from []attribute.KeyValue) {
	to.EnsureCapacity(len(from))
	for _, kv := range from {
		switch key, value := string(kv.Key), kv.Value; value.Type() {
		case attribute.BOOL:
			to.PutBool(key, value.AsBool())
		case attribute.INT64:
			to.PutInt(key, value.AsInt64())
		case attribute.FLOAT64:
			to.PutDouble(key, value.AsFloat64())
		default:
			to.PutStr(key, value.String())
		}
	}
}

func putScope(to pcommon.InstrumentationScope, from instrumentation.Scope) {
	to.SetName(from.Name)
	to.SetVersion(from.Version)
}
