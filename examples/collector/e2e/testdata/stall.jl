# Makes thread 2 wait for a compilation on thread 1. Run it with -t2, and one of these arguments:
#   lock    thread 1 holds the compiler's lock for a second, in which it also compiles `inner`
#   llvm    both call one method that is slow in LLVM
#   nobody  thread 2 calls a method that is compiled already
# It says "ready PID" before it begins, and "ready PID SECONDS" with the length of thread 2's call when it has done.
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
@eval huge(x) = $(Expr(:block, (:(x = x > $i ? x * $(i + 0.5) : sqrt(abs(x)) / $(i + 1.5)) for i in 1:400)..., :x))

@noinline function timed(@nospecialize(f), place)
    began = time_ns()
    Base.invokelatest(Base.inferencebarrier(f), 1.0)
    TIMES[place] = (time_ns() - began) / 1e9
end

function play(first, second)
    @nospecialize
    Threads.@threads :static for place in 1:2
        if place == 1
            first === outer || (BEGUN[] = true)
            timed(first, 1)
        else
            while !BEGUN[] pause(1000) end
            pause(100_000)
            timed(second, 2)
        end
    end
    BEGUN[] = false
end

# The rehearsal compiles all but the scene's own methods.
precompile(generate, ())
timed(identity, 1); timed(abs, 1)
play(identity, abs)
SCENE == "nobody" && timed(request, 1)
GC.enable(false)
println("ready ", getpid()); readline()
SCENE == "llvm" ? play(huge, huge) : play(outer, request)
println("ready ", getpid(), " ", TIMES[2]); read(stdin)
