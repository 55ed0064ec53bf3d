display_name: otelstats Receiver
type: otelstats
github_project: otelstatsgo/otelstats-go

status:
  class: receiver
  stability:
    beta: [metrics, traces]
  disable_codecov_badge: true

tests:
  config:
    files:
      paths: [testdata/empty]

# The rest is generated from internal/plugin/schema by "make generate".
attributes:
  alloc.source:
    description: "`heap_profile`, `tracer` or `vernier`. Never sum across them."
    type: string
  alloc.tracer.name:
    description: "The allocation tracer's name."
    type: string
  code.file.path:
    description: "The source file of `code.function.name`."
    type: string
  code.function.name:
    description: "The function. In metrics, `_OTHER` sums the sites past the cardinality limit."
    type: string
  code.line.number:
    description: "The line in `code.file.path`."
    type: int
  error.type:
    description: "The cause of an error or a drop. For a failed compilation, the Go type of its error, or `abandoned` if it has none."
    type: string
  jit.compile.nesting:
    description: "How many compilations enclose this one, where the source reports it. In metrics, 4 stands for 4 or more."
    type: int
  jit.compile.recompile:
    description: "Whether the method had been compiled before, where the source reports it."
    type: bool
  jit.memory.type:
    description: "`code`, `trampoline`, `data`, `padding`, `metadata` or `other`."
    type: string
  jit.name:
    description: "`cpython`, `julia`, `ruby`, `node`, `jvm`, `dotnet`, `erlang`, `pypy`, `luajit`, a Go JIT's own name, or `unknown`."
    type: string
  jit.source:
    description: "`recorder`, `pystats`, `procmaps`, `perfmap`, `executors`, `hotspot`, `yjit`, `zjit`, `rjit`, `juliatrace`, `jitdump` or `probe`. `jit.memory.usage` has one source for each process. Sum no other metric across sources."
    type: string
  jit.trace.state:
    description: "`valid`, or `dead` for a trace that is still mapped but can no longer run."
    type: string
  lock.acquired:
    description: "`false` if the waiter gave up, as when its context ended. Otherwise absent."
    type: string
  lock.holder.function:
    description: "The function that unlocked, for the holder that took most of the wait. The methods of lock types and a dependency's lock wrappers are skipped. For a pool, the caller. For Julia, the function that was being compiled. For the GIL, the innermost function, if that is not `code.function.name`."
    type: string
  lock.kind:
    description: "`pool`, `semaphore` or `singleflight`. Absent for a mutex."
    type: string
  lock.mode:
    description: "`exclusive` or `shared`."
    type: string
  lock.name:
    description: "The lock's name. Julia's is `codegen`, Python's `gil` and Ruby's `gvl`. In metrics, `_OTHER` sums the names past the cardinality limit."
    type: string
  otelstats.source:
    description: "The component of otelstats that had an error or dropped telemetry."
    type: string
  process.pid:
    description: "The monitored process, on points and spans about another process."
    type: int
  sampler.name:
    description: "The buffer's name. Julia's is `julia`; Vernier's samples are under `vernier`."
    type: string
  sampler.outcome:
    description: "`stored` or `dropped`."
    type: string

metrics:
  alloc.site.allocations:
    enabled: true
    stability: beta
    description: "Objects allocated, by first application frame."
    unit: "{object}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [alloc.source, alloc.tracer.name, code.function.name, code.file.path, code.line.number]
  alloc.site.object.count:
    enabled: true
    stability: beta
    description: "Objects still alive, for the current top sites."
    unit: "{object}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    attributes: [alloc.source, alloc.tracer.name, code.function.name, code.file.path, code.line.number]
  alloc.site.retained:
    enabled: true
    stability: beta
    description: "Memory still alive, for the current top sites."
    unit: "By"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    attributes: [alloc.source, alloc.tracer.name, code.function.name, code.file.path, code.line.number]
  jit.compilations:
    enabled: true
    stability: beta
    description: "Compilations that succeeded, timed or not."
    unit: "{compilation}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [jit.name, jit.source, jit.compile.recompile, process.pid]
  jit.compile.duration:
    enabled: true
    stability: beta
    description: "Duration of each compilation, with its lock wait and nested compilations."
    unit: "s"
    histogram: {value_type: double, aggregation_temporality: cumulative}
    attributes: [jit.name, jit.source, jit.compile.recompile, jit.compile.nesting, error.type, process.pid]
  jit.compile.failures:
    enabled: true
    stability: beta
    description: "Compilations that the runtime itself counts as failed."
    unit: "{compilation}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [jit.name, jit.source, process.pid]
  jit.compile.time:
    enabled: true
    stability: beta
    description: "Total compile time, summed over threads, as the runtime or a recorder has measured it."
    unit: "s"
    sum: {value_type: double, aggregation_temporality: cumulative, monotonic: true}
    attributes: [jit.name, jit.source, process.pid]
  jit.enabled:
    enabled: true
    stability: beta
    description: "1 if the JIT is enabled and 0 if not, where that can be read exactly."
    unit: "{state}"
    gauge: {value_type: int}
    attributes: [jit.name, jit.source, process.pid]
  jit.full:
    enabled: true
    stability: beta
    description: "1 if a JVM has stopped compiling because its code cache is full, and 0 if not."
    unit: "{state}"
    gauge: {value_type: int}
    attributes: [jit.name, jit.source, process.pid]
  jit.invalidations:
    enabled: true
    stability: beta
    description: "Compiled blocks that were invalidated because an assumption no longer held."
    unit: "{invalidation}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [jit.name, jit.source, process.pid]
  jit.memory.allocated:
    enabled: true
    stability: beta
    description: "Memory that the JIT has allocated. The types sum to the source's total."
    unit: "By"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [jit.name, jit.source, jit.memory.type, process.pid]
  jit.memory.committed:
    enabled: true
    stability: beta
    description: "Executable memory by the process's mappings, whichever JIT has mapped it."
    unit: "By"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    attributes: [jit.name, jit.source, process.pid]
  jit.memory.freed:
    enabled: true
    stability: beta
    description: "Memory that the JIT has released."
    unit: "By"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [jit.name, jit.source]
  jit.memory.limit:
    enabled: true
    stability: beta
    description: "Capacity of the JIT's code cache. It is absent if the JIT cannot fill that capacity."
    unit: "By"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    attributes: [jit.name, jit.source, process.pid]
  jit.memory.usage:
    enabled: true
    stability: beta
    description: "Memory that the JIT holds now. Only live sources report it. A monitored process that has ended gives a last 0. The types and states sum to the source's total."
    unit: "By"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    attributes: [jit.name, jit.source, jit.memory.type, jit.trace.state, process.pid]
  jit.process.count:
    enabled: true
    stability: beta
    description: "The monitored processes of a service that have a JIT, on or off. It falls to 0 when the service ends."
    unit: "{process}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    attributes: [jit.name]
  jit.trace.count:
    enabled: true
    stability: beta
    description: "The JIT traces that are in memory now."
    unit: "{trace}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: false}
    attributes: [jit.name, jit.source, jit.trace.state, process.pid]
  jit.trace.size:
    enabled: true
    stability: beta
    description: "Size of each compiled trace, function or block."
    unit: "By"
    histogram: {value_type: double, aggregation_temporality: cumulative}
    attributes: [jit.name, jit.source, process.pid]
  lock.sampled.wait.time:
    enabled: true
    stability: beta
    description: "An estimate, by sampling, of the time that the threads of another process waited for its runtime's lock. The code is the holder's first application frame, where that is known."
    unit: "s"
    sum: {value_type: double, aggregation_temporality: cumulative, monotonic: true}
    attributes: [lock.name, code.function.name, code.file.path, code.line.number, lock.holder.function, process.pid]
  lock.wait.duration:
    enabled: true
    stability: beta
    description: "Duration of each acquisition that had to wait, and of each wait that gave up."
    unit: "s"
    histogram: {value_type: double, aggregation_temporality: cumulative}
    attributes: [lock.name, lock.kind, lock.mode, lock.acquired, process.pid]
  otelstats.errors:
    enabled: true
    stability: beta
    description: "Input that could not be read, exports that failed, and objects that a full allocation tracer dropped."
    unit: "{error}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [otelstats.source, error.type, alloc.tracer.name]
  otelstats.spans.dropped:
    enabled: true
    stability: beta
    description: "Spans that were due but not delivered."
    unit: "{span}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [otelstats.source, error.type]
  sampler.samples:
    enabled: true
    stability: beta
    description: "Samples written to a sample buffer, by outcome."
    unit: "{sample}"
    sum: {value_type: int, aggregation_temporality: cumulative, monotonic: true}
    attributes: [sampler.name, sampler.outcome, process.pid]
