# Makes thread 2 wait for a compilation on thread 1. Run it with two threads in all, and one of these arguments:
#   lock    thread 1 holds the compiler's lock for a second, in which it also compiles `inner`
#   llvm    both call one method that is slow in LLVM
#   nobody  thread 2 calls a method that is compiled already
# It says "ready PID" before it begins, and "ready PID SECONDS" with thread 2's wait when it has done.
const SCENE = ARGS[1]
const BEGUN = Threads.Atomic{Bool}(false)
const TIMES = zeros(2)

function pause(microseconds)
    state = ccall(:jl_gc_safe_enter, Int8, ())
    ccall(:usleep, Cint, (Cuint,), microseconds)
    ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
end

inner(x) = x + 1
request(x) = x + 2
const CALLS = Any[inner]
function generate()
    Threads.atomic_xchg!(BEGUN, true) && return
    pause(500_000)
    CALLS[1](1.0)
    pause(500_000)
end
@generated outer(x) = (generate(); :(x + 3))

@noinline function timed(@nospecialize(f), place)
    began = time_ns()
    Base.invokelatest(Base.inferencebarrier(f), 1.0)
    TIMES[place] = (time_ns() - began) / 1e9
end

function long_method(size)
    steps = (:(x = x > $i ? x * $(i + 0.5) : sqrt(abs(x)) / $(i + 1.5)) for i in 1:size)
    @eval $(gensym("long"))(x) = $(Expr(:block, steps..., :x))
end

# Returns a new method that takes this machine 0.8 s or more to compile. On 1.12 that makes two shorter waits.
function slow_method()
    size = 400
    while timed(long_method(size), 1) < 0.8
        size += size ÷ 3
    end
    long_method(size)
end

const PARTS = Any[identity, abs]
function play()
    Threads.@threads :static for place in 1:2
        if place == 1
            PARTS[1] === outer || (BEGUN[] = true)
        else
            while !BEGUN[] pause(1000) end
            pause(100_000)
        end
        timed(PARTS[place], place)
    end
    BEGUN[] = false
end

# The rehearsal compiles all but the scene's own methods.
precompile(generate, ())
play()
SCENE == "nobody" && timed(request, 1)
PARTS .= SCENE == "llvm" ? fill(slow_method(), 2) : (outer, request)
GC.enable(false)
println("ready ", getpid()); readline()
play()
waited = SCENE == "llvm" ? TIMES[1] - 0.1 : TIMES[2] # On 1.10, thread 2 then goes on to infer the method again.
println("ready ", getpid(), " ", waited); read(stdin)
