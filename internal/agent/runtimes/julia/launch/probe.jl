# The otelstats probe. It keeps Julia's counters up to date, by name, in the file "record" beside this one.
# It also has Julia write the method of each symbol to the file "names". probe.go and code.go read those.
#
# The probe has an OS thread of its own, since a task would starve behind a loop that never yields.
# It uses only pointers and ccall: each Julia method that it needed would be compiled, and traced.

const CHUNK = 4096 # words
const WINDOW_AT = 4096 # the place in the file through which the profile buffer is copied
const PATH = joinpath(@__DIR__, "record")
const FD = ccall(:open, Cint, (Ptr{UInt8}, Cint, Cint...), PATH, 0o2000002 #= O_RDWR | O_CLOEXEC =#, 0)
const STOP = ccall(:eventfd, Cint, (Cuint, Cint), 0, 0o2000000 #= EFD_CLOEXEC =#)
const PID = ccall(:getpid, Cint, ())
const DEADLINE = ccall(:calloc, Ptr{Int}, (Int, Int), 2, 8)
const POLL = ccall(:calloc, Ptr{Cint}, (Int, Int), 2, 4)
const THREAD = ccall(:calloc, Ptr{UInt}, (Int, Int), 1, 16)
const RECORD = ccall(:calloc, Ptr{UInt8}, (Int, Int), 1024, 1)
const SEQUENCE = ccall(:calloc, Ptr{UInt}, (Int, Int), 1, 8)
const WINDOW = ccall(:calloc, Ptr{UInt}, (Int, Int), CHUNK, 8)
# The scan's progress: the buffer, the words done, the last sample's clock, and the samples ever seen.
const SCAN = ccall(:calloc, Ptr{UInt}, (Int, Int), 4, 8)

# Copies n words, which Profile.init may free at any moment. The kernel
# answers a read of unmapped memory with an error, where we would crash.
@inline function fetch(from::UInt, n::UInt)
    bytes = n * sizeof(UInt)
    ccall(:pwrite, Int, (Cint, UInt, UInt, Int), FD, from, bytes, WINDOW_AT) % UInt == bytes &&
        ccall(:pread, Int, (Cint, Ptr{UInt}, UInt, Int), FD, WINDOW, bytes, WINDOW_AT) % UInt == bytes
end

# Counts the new samples. Each ends with: thread, task, clock, state, 0, 0.
@inline function scan(data::UInt, len::UInt)
    done, clock, samples = unsafe_load(SCAN, 2), unsafe_load(SCAN, 3), unsafe_load(SCAN, 4)
    if data != unsafe_load(SCAN, 1) || len < done ||
       done > 0 && !(fetch(data + (done - 4) * sizeof(UInt), UInt(1)) && unsafe_load(WINDOW) == clock)
        done = UInt(0) # it was cleared or replaced
    end
    at = done
    while len - at >= 4
        n = min(len - at, UInt(CHUNK))
        fetch(data + at * sizeof(UInt), n) || break
        i = 4
        while i <= n % Int
            if unsafe_load(WINDOW, i) == 0 && unsafe_load(WINDOW, i - 1) == 0 &&
               unsafe_load(WINDOW, i - 2) - 1 < 3 && unsafe_load(WINDOW, i - 3) != 0
                done, clock, samples = at + i % UInt, unsafe_load(WINDOW, i - 3), samples + 1
            end
            i += 1
        end
        at += n - 3
    end
    unsafe_store!(SCAN, data, 1); unsafe_store!(SCAN, done, 2)
    unsafe_store!(SCAN, clock, 3); unsafe_store!(SCAN, samples, 4)
    samples
end

# Adds a line to the record, which has `at` bytes so far. Its numbers are padded, so that its length stays the same.
@inline function put(at::Int, name::String, value::UInt)
    at + @ccall sprintf((RECORD + at)::Ptr{UInt8}, "%s %020lu\n"::Ptr{UInt8}; name::Ptr{UInt8}, value::UInt)::Cint
end

# Writes the record. These calls never allocate the profile buffer. A partly written record has two sequence numbers.
@noinline function sample()
    limit, len = ccall(:jl_profile_maxlen_data, UInt, ()), ccall(:jl_profile_len_data, UInt, ())
    sequence = unsafe_load(SEQUENCE) + 1
    at = put(0, "sequence", sequence)
    at = put(at, "pid", PID % UInt)
    at = put(at, "jit_bytes", ccall(:jl_jit_total_bytes, UInt, ()))
    at = put(at, "compile_ns", ccall(:jl_cumulative_compile_time_ns, UInt, ()))
    at = put(at, "profile_limit", limit * sizeof(UInt))
    at = put(at, "profile_usage", len * sizeof(UInt))
    at = put(at, "profile_full", (limit > 0 && ccall(:jl_profile_is_buffer_full, Cint, ()) != 0) % UInt)
    at = put(at, "profile_samples", scan(ccall(:jl_profile_get_data, UInt, ()), min(len, limit)))
    at = put(at, "sequence_again", sequence)
    ccall(:pwrite, Int, (Cint, Ptr{UInt8}, UInt, Int), FD, RECORD, at % UInt, 0)
    unsafe_store!(SEQUENCE, sequence)
    nothing
end

# Each wait below is between jl_gc_safe_enter and jl_gc_safe_leave, so that a garbage collection can go ahead.

function loop(::Ptr{Cvoid})
    unsafe_store!(POLL, STOP, 1); unsafe_store!(Ptr{Cshort}(POLL), 1 #= POLLIN =#, 3)
    while true
        sample()
        state = ccall(:jl_gc_safe_enter, Int8, ())
        stopped = ccall(:poll, Cint, (Ptr{Cint}, UInt, Cint), POLL, 1, 250 #= ms =#) > 0
        ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
        stopped && return
    end
end

# Ends the thread, which would crash a runtime that is being torn down, and writes the last record.
# A signal can start the exit while the thread is held up, so it gets two seconds at most.
function finish()
    ccall(:getpid, Cint, ()) == PID || return # a forked child has no such thread
    ccall(:eventfd_write, Cint, (Cint, UInt64), STOP, 1)
    unsafe_store!(DEADLINE, ccall(:time, Int, (Ptr{Int},), C_NULL) + 2)
    thread = unsafe_load(THREAD)
    state = ccall(:jl_gc_safe_enter, Int8, ())
    joined = ccall(:pthread_timedjoin_np, Cint, (UInt, Ptr{Cvoid}, Ptr{Int}), thread, C_NULL, DEADLINE) == 0
    ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
    joined && sample()
    nothing
end

# Returns once the thread has written a record. Until then it may be compiling, which must not overlap the program's exit.
function start()
    FD >= 0 && STOP >= 0 || return
    sample() # a symbol that this Julia lacks must fail here, where the loader catches it, and not on the thread
    ccall(:uv_thread_create, Cint, (Ptr{UInt}, Ptr{Cvoid}, Ptr{Cvoid}), THREAD, @cfunction(loop, Cvoid, (Ptr{Cvoid},)), C_NULL) == 0 || return
    atexit(finish)
    while unsafe_load(SEQUENCE) < 2
        state = ccall(:jl_gc_safe_enter, Int8, ())
        ccall(:usleep, Cint, (Cuint,), 1000)
        ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
    end
    ccall(:jl_cumulative_compile_timing_enable, Cvoid, ())
end

# The stream is one that no finalizer closes, and that is flushed at each line.
function name_methods()
    path = joinpath(@__DIR__, "names")
    fd = ccall(:open, Cint, (Ptr{UInt8}, Cint, Cint...), path, 0o2000001 #= O_WRONLY | O_CLOEXEC =#, 0)
    fd >= 0 || return
    stream = ccall(:calloc, Ptr{Cvoid}, (Int, Int), 1, 1024)
    ccall(:ios_fd, Ptr{Cvoid}, (Ptr{Cvoid}, Clong, Cint, Cint), stream, fd, 0, 0)
    ccall(:ios_bufmode, Cint, (Ptr{Cvoid}, Cint), stream, 1001 #= bm_line =#)
    ccall(:jl_dump_emitted_mi_name, Cvoid, (Ptr{Cvoid},), stream)
end

precompile(finish, ()) # now, so that it is not counted as the program's compile time
start()
name_methods()
